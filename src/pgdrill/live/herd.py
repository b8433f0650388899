"""Find the listeners that all run a query at each NOTIFY, although there is work for only one of them."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pgdrill.instruments.traffic.readings import HERD_LISTENERS, Reaction, Reactions
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.host_causes import listener_cores
from pgdrill.runs.schema import SessionId

_MAX_CHANNELS = 10  # that are examined, of those with the most listeners
_MIN_STATEMENTS = 10
_PROMPT = 0.6  # A statement is prompt if it follows a delivery within this share of the time that chance would give.
_MAX_STATEMENTS_PER_DELIVERY = 4  # where their times prove nothing: BEGIN, a claim, COMMIT, and a little more
_MAX_WRITING_SHARE, _MAX_SAMPLED_WRITING_SHARE = 0.4, 0.2
_TYPICAL_STATEMENT_SECONDS = 1e-4
_HARMFUL_CORES = 0.1


class Herd(NamedTuple):
    channel: str
    listeners: list[SessionHistory]
    workers: list[SessionHistory]  # the sessions that run the statements, which may be a pool beside the listeners
    statements_per_second: float
    writing_share: float  # of the statements; from samples, an upper bound
    statements_per_notify: float | None  # None unless a probe counted
    cores: float | None  # of those sessions' backends

    @property
    def wasted_cores(self) -> float:
        """The cores that the fruitless statements take, or else a guess. Use it to decide on harm."""
        return (self.cores or self.statements_per_second * _TYPICAL_STATEMENT_SECONDS) * (1 - self.writing_share)

    @property
    def is_harmful(self) -> bool:
        return self.wasted_cores >= _HARMFUL_CORES

    @property
    def cpu_us_per_notify(self) -> float | None:
        if not (self.cores and self.statements_per_notify):
            return None
        return 1e6 * self.cores * self.statements_per_notify / self.statements_per_second


def find_herd(live: LiveEvidence) -> Herd | None:
    """Return the herd that wastes the most."""
    audiences: defaultdict[tuple[str, str], list[SessionHistory]] = defaultdict(list)
    for session in (session for session in live.listeners if session.listening_at_peak):
        for channel in session.listens_to:
            audiences[session.who.database, channel].append(session)
    large = [(channel, listeners) for (_, channel), listeners in audiences.items() if len(listeners) >= HERD_LISTENERS]
    large.sort(key=lambda audience: (-len(audience[1]), -_notifies(audience[0], live)))
    examine = _counted_herd if live.readings(Reactions) else _sampled_herd
    herds = (examine(channel, listeners, live) for channel, listeners in large[:_MAX_CHANNELS])
    return max(filter(None, herds), key=lambda herd: herd.wasted_cores, default=None)


def _notifies(channel: str, live: LiveEvidence) -> int:
    return sum(session.notifies[channel] for session in live.sessions.values())


def _counted_herd(channel: str, listeners: list[SessionHistory], live: LiveEvidence) -> Herd | None:
    readings = [reading for reading, _ in live.readings(Reactions)]
    chance = statistics.fmean(reading.chance_seconds for reading in readings)
    workers = []
    for group in _groups(listeners, live):
        own, first = _total(group, readings), group[0]
        fellows = [session for session in listeners if session.who.as_application() == first.who.as_application()]
        # A session that only sends goes on with its work just after its own notification is delivered.
        is_prompt = own.seconds_since < _PROMPT * chance * own.statements and (first.listening or not first.is_notifier)
        # Workers that cannot keep up run their queries late, and all the time.
        most = _MAX_STATEMENTS_PER_DELIVERY * _total(fellows, readings).deliveries
        if own.statements >= _MIN_STATEMENTS and (is_prompt or (_mostly_claim(group) and own.statements <= most)):
            workers += group
    applications = {session.who.as_application() for session in workers}
    woken = [session for session in listeners if session.who.as_application() in applications]
    if len(woken) < HERD_LISTENERS:
        return None
    total = _total([*woken, *(session for session in workers if not session.listening)], readings)
    notifies, seconds = total.deliveries / len(woken), sum(load.seconds for _, load in live.readings(Reactions))
    if not notifies or total.statements < (HERD_LISTENERS - 1) * notifies:
        return None
    if (writing_share := total.writes / total.statements) > _MAX_WRITING_SHARE:
        return None
    cores = total.cpu_seconds and total.cpu_seconds / seconds
    return Herd(channel, woken, workers, total.statements / seconds, writing_share, total.statements / notifies, cores)


def _total(sessions: Sequence[SessionHistory], readings: Sequence[Reactions]) -> Reaction:
    """Sum what the sessions did. A few backends that came or went are taken to cost as much as the others."""
    pids = {session.who.pid for session in sessions}
    parts = [reaction for reading in readings for pid, reaction in reading.sessions.items() if pid in pids]
    statements = sum(part.statements for part in parts)
    timed = sum(part.statements for part in parts if part.cpu_seconds is not None)
    cpu_seconds = sum(part.cpu_seconds or 0 for part in parts)
    return Reaction(
        deliveries=sum(part.deliveries for part in parts),
        statements=statements,
        writes=sum(part.writes for part in parts),
        seconds_since=sum(part.seconds_since for part in parts),
        cpu_seconds=cpu_seconds * statements / timed if 2 * timed > statements else None,
    )


def _sampled_herd(channel: str, listeners: list[SessionHistory], live: LiveEvidence) -> Herd | None:
    """Samples show a herd only if the listeners themselves claim jobs, with SKIP LOCKED, between any two samples."""
    busy = [session for session in listeners if 4 * session.statements >= 3 * live.view.looks > 0]
    workers = [session for session in busy if _mostly_claim([session]) and session.statement_ages]
    commits = live.view.rates.commits_per_second
    if len(workers) < HERD_LISTENERS or not commits or live.view.rates.queued_bytes == 0:
        return None
    # Where statements come at random, the last one's mean age is the mean time between two.
    mean_age = sum(session.statement_ages for session in workers) / sum(session.statements for session in workers)
    rate = len(workers) / mean_age
    if commits > _MAX_SAMPLED_WRITING_SHARE * rate or rate > _MAX_STATEMENTS_PER_DELIVERY * commits * len(workers):
        return None
    return Herd(channel, workers, workers, rate, commits / rate, None, listener_cores(workers, live) or None)


def _groups(listeners: Sequence[SessionHistory], live: LiveEvidence) -> list[list[SessionHistory]]:
    """Return the sessions of the listeners' applications, by application and by what they do."""
    applications = {session.who.as_application() for session in listeners}
    groups: defaultdict[tuple[SessionId, bool, bool], list[SessionHistory]] = defaultdict(list)
    for session in live.sessions.values():
        if (application := session.who.as_application()) in applications:
            groups[application, bool(session.listening), session.is_notifier].append(session)
    return list(groups.values())


def _mostly_claim(sessions: Sequence[SessionHistory]) -> bool:
    return 4 * sum(session.claims for session in sessions) > sum(session.statements for session in sessions)
