"""A listener gets nothing, because it has the channel's name in another case, or is in another database."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live import fixes
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.listening import is_heard, notifiers_of, sees_every_receiver
from pgdrill.live.results import LiveResult
from pgdrill.live.sources import senders_of, with_sources
from pgdrill.live.wording import attribute, name_sessions
from pgdrill.runs.names import without_case

RANK = 14
_CASE = "LISTEN and NOTIFY fold a name to lower case unless it is in double quotes, and pg_notify() never does."
_CASE_FIX = "Use one spelling on both sides, best in lower case."
_DATABASE = "A notification never leaves its database."


class _Address(NamedTuple):
    database: str
    channel: str


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    mismatches = list(_mismatches(live))
    if not mismatches:
        return None
    sent, awaited, listeners = mismatches[0]
    notifiers = notifiers_of(*sent, live)
    problem = (
        f'Channel "{sent.channel}" is notified by {name_sessions(notifiers)}, but the listener is on '
        f'"{awaited.channel}" in database {awaited.database}, and gets nothing: {name_sessions(listeners)}.'
    )
    advice, sql = [], []
    if sent.database != awaited.database:
        problem += f" {_DATABASE}"
        advice.append(f"Connect the listener to database {sent.database}.")
    if sent.channel != awaited.channel:
        problem += f" {_CASE}"
        advice.append(_CASE_FIX)
        sql = fixes.listen_exactly(sent.channel, live)
    if len(mismatches) > 1:
        problem += f" There are {len(mismatches)} such pairs of channels."
    channels = dict.fromkeys(address.channel for *pair, _ in mismatches for address in pair)
    sessions = {session.who.pid: session for *_, group in mismatches for session in group}
    finding = make_finding("channel-mismatch", "warning", problem, " ".join(advice))
    finding = attribute(finding, live.span, list(sessions.values()), list(channels))
    return with_sources(finding, senders_of(notifiers, [sent.channel], live), sql)


def _mismatches(live: LiveEvidence) -> Iterator[tuple[_Address, _Address, list[SessionHistory]]]:
    """Yield where notifications go, where they are awaited in vain, and by whom."""
    notified = {
        _Address(session.who.database, channel): None
        for session in live.sessions.values()
        for channel in session.notifies
    }
    waiting: defaultdict[str, defaultdict[_Address, list[SessionHistory]]] = defaultdict(lambda: defaultdict(list))
    for session in live.listeners:
        addresses = [_Address(session.who.database, channel) for channel in session.listens_to]
        served = {without_case(address.channel) for address in addresses if address in notified}
        for address in addresses:
            if without_case(address.channel) not in served and address.channel not in session.received_on:
                waiting[without_case(address.channel)][address].append(session)
    for sent in notified:
        for awaited, listeners in waiting[without_case(sent.channel)].items():
            # Where each database has its own senders and listeners, one of them may just be quiet.
            if sent.database == awaited.database or (sees_every_receiver(live) and not is_heard(*sent, live)):
                yield sent, awaited, listeners
