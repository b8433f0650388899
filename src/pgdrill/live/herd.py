"""Find the listeners that all run a query at each NOTIFY, although there is work for only one of them."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pgdrill.instruments.traffic.readings import HERD_LISTENERS, Reaction, Reactions
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.evidence import LiveEvidence
from pgdrill.runs.schema import SessionId

_MAX_CHANNELS = 10  # that are examined, of those with the most listeners
_MIN_STATEMENTS = 10
_PROMPT = 0.6  # of the time after a delivery at which unrelated statements come
_MAX_STATEMENTS_PER_DELIVERY = 4  # where their times prove nothing: BEGIN, a claim, COMMIT, and a little more
_MAX_WRITING_SHARE, _MAX_SAMPLED_WRITING_SHARE = 0.4, 0.2
_TYPICAL_STATEMENT_SECONDS = 1e-4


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


def find_herd(live: LiveEvidence) -> Herd | None:
    """Return the herd that wastes the most."""
    audiences: defaultdict[tuple[str, str], list[SessionHistory]] = defaultdict(list)
    for session in (session for session in live.listeners if session.listening_at_peak):
        for channel in session.listens_to:
            audiences[session.who.database, channel].append(session)
    largest = sorted(audiences, key=lambda key: (-len(audiences[key]), -_notifies(key[1], live)))[:_MAX_CHANNELS]
    examine = _counted_herd if live.readings(Reactions) else _sampled_herd
    herds = (examine(key[1], audiences[key], live) for key in largest if len(audiences[key]) >= HERD_LISTENERS)
    return max(filter(None, herds), key=lambda herd: herd.wasted_cores, default=None)


def _notifies(channel: str, live: LiveEvidence) -> int:
    return sum(session.notifies[channel] for session in live.sessions.values())


def _counted_herd(channel: str, listeners: list[SessionHistory], live: LiveEvidence) -> Herd | None:
    readings = live.readings(Reactions)
    seconds = sum(load.seconds for _, load in readings)

    def total(sessions: Sequence[SessionHistory], name: str) -> float:
        reactions = (
            reading.sessions.get(session.who.pid, Reaction()) for reading, _ in readings for session in sessions
        )
        return float(sum(getattr(reaction, name) for reaction in reactions))

    chance = statistics.fmean(reading.chance_seconds for reading, _ in readings)
    workers = []
    for group in _groups(listeners, live):
        statements, application = total(group, "statements"), group[0].who.as_application()
        deliveries = total(
            [session for session in listeners if session.who.as_application() == application], "deliveries"
        )
        is_prompt = total(group, "seconds_since") < _PROMPT * chance * statements and not group[0].is_notifier
        # Workers that cannot keep up run their queries late, and all the time.
        is_behind = _mostly_claim(group) and statements <= _MAX_STATEMENTS_PER_DELIVERY * deliveries
        if statements >= _MIN_STATEMENTS and (is_prompt or is_behind):
            workers += group
    applications = {session.who.as_application() for session in workers}
    woken = [session for session in listeners if session.who.as_application() in applications]
    statements, writes = total(workers, "statements"), total(workers, "writes")
    notifies = total(woken, "deliveries") / len(woken) if len(woken) >= HERD_LISTENERS else 0
    if not notifies or statements < (HERD_LISTENERS - 1) * notifies or writes > _MAX_WRITING_SHARE * statements:
        return None
    cores = total(_distinct([*workers, *woken]), "cpu_seconds") / seconds
    return Herd(channel, woken, workers, statements / seconds, writes / statements, statements / notifies, cores)


def _sampled_herd(channel: str, listeners: list[SessionHistory], live: LiveEvidence) -> Herd | None:
    """Samples show a herd only if the listeners themselves claim jobs, with SKIP LOCKED, between any two samples."""
    busy = [session for session in listeners if 4 * session.statements >= 3 * live.view.looks > 0]
    workers = [session for session in busy if _mostly_claim([session]) and session.statement_ages]
    commits = live.view.rates.commits_per_second
    if len(workers) < HERD_LISTENERS or not commits or live.view.rates.queued_bytes == 0:
        return None
    # Where statements come at random, the last one's mean age is the mean time between two.
    rate = (
        len(workers)
        * sum(session.statements for session in workers)
        / sum(session.statement_ages for session in workers)
    )
    if commits > _MAX_SAMPLED_WRITING_SHARE * rate or rate > _MAX_STATEMENTS_PER_DELIVERY * commits * len(workers):
        return None
    applications = {session.who.as_application() for session in workers}
    loads = live.view.host.applications if live.view.host else []
    cores = sum(load.cores for load in loads if load.who in applications and load.role == "listener")
    return Herd(channel, workers, workers, rate, commits / rate, None, cores or None)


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


def _distinct(sessions: Sequence[SessionHistory]) -> list[SessionHistory]:
    return list({session.who.pid: session for session in sessions}.values())
