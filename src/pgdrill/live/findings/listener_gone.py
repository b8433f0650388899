"""A channel's last listener has left, and the NOTIFYs go on."""

import itertools
import math

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding, Severity
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.listening import has_unexplained_traffic, is_heard, is_notified, notifiers_of, sees_every_receiver
from pgdrill.live.results import LiveResult
from pgdrill.live.sources import senders_on, with_sources
from pgdrill.live.wording import attribute, name_sessions, on_channels
from pgdrill.runs.names import clock

RANK = 13
_MIN_SECONDS, _CRITICAL_SECONDS = 2, 300
_MIN_LISTENED_SECONDS, _MAX_SUSPECTED_SECONDS = 30, 60  # where the channels of the NOTIFYs are not known
_FIX = (
    "Start the listener again, and have it look up what it missed: PostgreSQL keeps nothing for it. Its log and the "
    "server's tell why it left. Leave the NOTIFY in place, unless the listener was retired on purpose."
)


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    deserted = [(session, channel) for session in live.listeners for channel in _deserted_channels(session, live)]
    lost = [
        (session, channel)
        for session, channel in deserted
        if is_notified(session.who.database, channel, live, since=session.listened_until or 0)
    ]
    gone = lost or [(session, channel) for session, channel in deserted if _is_suspect(session, live)]
    if not gone:
        return None
    channels = list(dict.fromkeys(channel for _, channel in gone))
    sessions = list({session.who.pid: session for session, _ in gone}.values())
    left = min(session.listened_until or 0 for session in sessions)
    problem = (
        f"Nobody listens{on_channels(channels)} any more. The last listener left at about {clock(left)} UTC, and has "
        f"not come back: {name_sessions(sessions)}."
    )
    if lost:
        senders = {
            sender.who.pid: sender
            for session, name in lost
            for sender in notifiers_of(session.who.database, name, live)
            if not sender.listened_until
        }
        whose = f" of {name_sessions(list(senders.values()))}" if senders else ""
        problem += f" The NOTIFYs{whose} go on, and are lost."
    else:
        problem += " NOTIFYs go on, though it takes a probe to tell on which channels."
    if not sees_every_receiver(live):
        problem += " That is as far as SQL can show: it misses a listener that has run another statement since LISTEN."
    severity: Severity = "critical" if lost and (live.view.end or 0) - left >= _CRITICAL_SECONDS else "warning"
    finding = attribute(
        make_finding("listener-gone", severity, problem, _FIX), (left, live.view.end), sessions, channels
    )
    return with_sources(finding, senders_on(channels, live))


def _deserted_channels(session: SessionHistory, live: LiveEvidence) -> list[str]:
    """Return the channels of which this was the last listener, if it has been away for longer than it usually is."""
    left = session.listened_until
    if not left or (live.view.end or 0) - left < _MIN_SECONDS:
        return []
    channels = [name for name in session.listens_to if not is_heard(session.who.database, name, live, since=left)]
    if not channels:
        return []
    predecessors = (other for other in live.listeners if other.listens_to == session.listens_to)
    spans = sorted((span for other in predecessors for span in other.listening_spans), key=lambda span: span[0])
    longest_gap = max((since - (until or since) for (_, until), (since, _) in itertools.pairwise(spans)), default=0)
    return channels if (live.view.end or 0) - left > 2 * longest_gap else []


def _is_suspect(session: SessionHistory, live: LiveEvidence) -> bool:
    """Tell whether the queue's traffic may be for this listener. That is likely if it was the last of all."""
    since, left = session.listening_spans[-1]
    assert left
    is_last = all((other.listened_until or math.inf) < left + _MIN_SECONDS for other in live.listeners)
    is_recent = (live.view.end or 0) - left < _MAX_SUSPECTED_SECONDS and left - since >= _MIN_LISTENED_SECONDS
    return left - since >= _MIN_SECONDS and (is_last or is_recent) and has_unexplained_traffic(live, since=left)
