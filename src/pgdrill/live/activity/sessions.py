"""Each session of a live server, over the whole run."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pgdrill.instruments.sessions.readings import SessionRecord, Sessions, StuckSession, StuckSessions
from pgdrill.instruments.traffic.readings import Deliveries, Traffic
from pgdrill.instruments.waits.readings import BLOCKED, WaitSample
from pgdrill.runs.schema import Capture, SessionId

STORM_NOTIFIES = 1000  # in one transaction
MIN_STUCK_SECONDS = 5


class Stall(NamedTuple):
    """A long time in which a session could not read the queue."""

    start: float  # Unix time
    end: float  # when it was last seen so
    is_blocked: bool  # on its client; otherwise it was idle in a transaction


@dataclass
class SessionHistory:
    """The sum of a session's SessionRecords and probe counts. Its times are the Unix times of the edges of windows."""

    who: SessionId
    started: float = 0  # when it connected
    first_seen: float = 0
    last_seen: float = 0
    listening: bool | None = None  # at any time
    listening_at_peak: bool = False  # when the most sessions did, so that a client that reconnects counts once
    applications: list[str] = field(default_factory=list)  # the names that it had while it listened
    listens_to: list[str] = field(default_factory=list)
    received_on: set[str] = field(default_factory=set)  # the channels on which a probe saw it get anything
    channel_counts: list[int] = field(default_factory=list)  # in each window, where its backend's memory was read
    began: list[float] = field(default_factory=list)  # the Unix times at which it began to listen
    ended: list[float] = field(default_factory=list)
    is_notifier: bool = False
    notifies: Counter[str] = field(default_factory=Counter)  # by channel; 0 for a channel that only SQL showed
    events: Counter[str] = field(default_factory=Counter)
    lock_waits: int = 0
    lock_holds: int = 0
    statements: int = 0
    statement_ages: float = 0
    claims: int = 0
    listens: int = 0  # that samples caught, like `unlistens`
    unlistens: int = 0
    transactions_ended: int = 0  # long ones
    was_renamed: bool = False
    stopped_listening: bool = False  # it left the server's list of listeners, or ran UNLISTEN *
    pooler: str = ""
    longest_transaction: float = 0  # seconds
    busy_from: float | None = None
    blocked_from: float | None = None
    advanced_at: float | None = None  # its last progress after it was blocked on its client
    late_seconds: float | None = None
    behind_bytes: int | None = None
    max_notifies: int = 0  # in one transaction
    storm_times: list[float] = field(default_factory=list)  # of the windows in which that reached STORM_NOTIFIES
    listen_calls: int = 0  # that probes counted
    deliveries: int | None = None
    stuck: StuckSession | None = None  # at the end of the run
    newly_stuck: StuckSession | None = None  # the same, but for too short a time to count as `stuck`
    stall: Stall | None = None  # None if it was seen to make progress between its pauses

    @property
    def stuck_seconds(self) -> float:
        return self.stuck.seconds if self.stuck else 0

    @property
    def is_blocked(self) -> bool:
        return self.stuck is not None and self.stuck.event == BLOCKED

    @property
    def are_channels_known(self) -> bool:
        """Whether `listens_to` is likely to have them all. Statements show only what it did while it was watched."""
        return bool(self.listens_to) and max(self.channel_counts, default=0) <= len(self.listens_to)

    @property
    def listening_spans(self) -> list[tuple[float, float | None]]:
        """From and until when it listened. If it did so before the run, that is taken to be since it connected."""
        was_listening = not self.began or (bool(self.ended) and self.ended[0] < self.began[0])
        starts = [self.started, *self.began] if was_listening else self.began
        return list(zip(starts, [*self.ended, None], strict=False))

    @property
    def listened_until(self) -> float | None:
        return self.listening_spans[-1][1]

    @property
    def has_recovered(self) -> bool:
        """Whether it stalled, and has since read the whole queue or gone."""
        is_behind = self.stuck or self.newly_stuck or (self.behind_bytes and not self.listened_until)
        return self.stall is not None and not is_behind and self.transactions_ended <= 1

    def note_stuck(self, stuck: StuckSession, end: float) -> None:
        """Note that it could not read the queue at the end of a window."""
        is_stalled = stuck.seconds >= MIN_STUCK_SECONDS and self.is_first_pause(stuck)
        self.stall = Stall(end - stuck.seconds, end, stuck.event == BLOCKED) if is_stalled else None

    def is_first_pause(self, stuck: StuckSession) -> bool:
        """Tell whether it waits for its client, and was never seen to get on after such a wait."""
        if stuck.event == BLOCKED:
            return not self.advanced_at
        return stuck.state.startswith("idle") and not self.transactions_ended

    def add(self, record: SessionRecord, start: float, end: float) -> None:
        self.who, self.last_seen, self.behind_bytes = record.who, end, record.behind_bytes
        self.pooler = record.pooler or self.pooler
        self.listening = True if record.ended else self.listening or record.listening
        self.began += record.began
        self.ended += record.ended
        if record.channel_count is not None:
            self.channel_counts.append(record.channel_count)
        if record.listening and record.who.application not in self.applications:
            self.applications.append(record.who.application)
        self.listens_to += [channel for channel in record.listens_to if channel not in self.listens_to]
        if record.late_seconds is not None:
            self.late_seconds = max(self.late_seconds or 0, record.late_seconds)
        if record.notifies is not None:
            self.is_notifier = True
            self.notifies.update(dict.fromkeys(record.notifies, 0))
        if not (record.events or record.statements or record.lock_waits or record.lock_holds or record.stopped):
            return
        self.events.update(record.events)
        self.lock_waits += record.lock_waits
        self.lock_holds += record.lock_holds
        self.statements += record.statements
        self.statement_ages += record.statement_ages
        self.claims += record.claims
        self.listens += record.listens
        self.unlistens += record.unlistens
        self.transactions_ended += record.transactions_ended
        self.was_renamed |= record.renames > 0
        self.stopped_listening |= record.stopped > 0
        self.longest_transaction = max(self.longest_transaction, record.longest_transaction)
        if record.longest_transaction >= 1:
            self.busy_from = self.busy_from or start
        if BLOCKED in record.events:
            self.blocked_from = self.blocked_from or start
        if record.advances:
            self.advanced_at = end


Histories = dict[int, SessionHistory]  # by pid


def follow_sessions(captures: Sequence[Capture], samples: Sequence[WaitSample]) -> Histories:
    sessions: Histories = {}
    blocked_pids: set[int] = set()
    end = next((time for capture in captures for time in (capture.start, capture.end) if time), 0)
    for capture in captures:
        start, end = capture.start or end, capture.end or end
        records = [record for reading in capture.readings_of(Sessions) for record in reading.sessions]
        for record in records:
            if record.who.pid not in sessions:
                sessions[record.who.pid] = SessionHistory(record.who, record.started, first_seen=start)
            sessions[record.who.pid].add(record, start, end)
        for record in (record for reading in capture.readings_of(Sessions) for record in reading.departed):
            if record.who.pid not in sessions:
                sessions[record.who.pid] = SessionHistory(record.who, record.started, first_seen=start)
                sessions[record.who.pid].add(record, start, start)
        for traffic in capture.readings_of(Traffic):
            _add_traffic(sessions, traffic, start, end)
        for deliveries in capture.readings_of(Deliveries):
            _add_deliveries(sessions, deliveries, blocked_pids, end)
        for stuck in (stuck for reading in capture.readings_of(StuckSessions) for stuck in reading.sessions):
            if stuck.pid in sessions:
                sessions[stuck.pid].note_stuck(stuck, end)
        if records:
            blocked_pids = {record.who.pid for record in records if BLOCKED in record.events}
    for pid in _peak_listeners(captures) & sessions.keys():
        sessions[pid].listening_at_peak = True
    for stuck in stuck_at_end(captures, samples):
        session = sessions.setdefault(stuck.pid, SessionHistory(SessionId(pid=stuck.pid)))
        session.stuck = stuck
        if stuck.listening:
            session.listening = session.listening_at_peak = True
    last_reading = [reading for capture in captures for reading in capture.readings_of(StuckSessions)][-1:]
    for stuck in (stuck for reading in last_reading for stuck in reading.sessions):
        if stuck.pid in sessions and not sessions[stuck.pid].stuck:
            sessions[stuck.pid].newly_stuck = stuck
    return sessions


def _add_traffic(sessions: Histories, traffic: Traffic, start: float, end: float) -> None:
    for sent in traffic.sent:
        if session := sessions.get(sent.pid):
            session.is_notifier = True
            session.notifies[sent.channel] += sent.count
    for pid in sessions.keys() & {*traffic.largest, *traffic.listens, *traffic.cleared}:
        session, notifies = sessions[pid], traffic.largest.get(pid, 0)
        session.listen_calls += traffic.listens.get(pid, 0)
        session.stopped_listening |= pid in traffic.cleared
        session.max_notifies = max(session.max_notifies, notifies)
        if notifies >= STORM_NOTIFIES:
            session.storm_times += [start, end]


def _add_deliveries(sessions: Histories, deliveries: Deliveries, blocked_pids: set[int], end: float) -> None:
    for pid, session in sessions.items():
        count = deliveries.by_listener.get(pid, 0)
        if count or session.listening:
            session.deliveries = (session.deliveries or 0) + count
            session.received_on.update(deliveries.channels.get(pid, []))
            session.listens_to += [name for name in deliveries.channels.get(pid, []) if name not in session.listens_to]
        if count and pid in blocked_pids:
            session.advanced_at = end


def _peak_listeners(captures: Sequence[Capture]) -> set[int]:
    """Return the pids that listened when the most did. Older runs give only those seen in two windows in a row."""
    readings = [reading for capture in captures for reading in capture.readings_of(Sessions)]
    moments = [set(reading.most_listeners or ()) for reading in readings]
    if any(reading.most_listeners is None for reading in readings):
        windows = [{record.who.pid for record in reading.sessions if record.listening} for reading in readings]
        moments = [earlier & later for earlier, later in itertools.pairwise(windows)] or windows
    return max(reversed(moments), key=len, default=set())


def stuck_at_end(captures: Sequence[Capture], samples: Sequence[WaitSample]) -> list[StuckSession]:
    """Return the sessions that were stuck at the end, and had been for long. Known listeners come first."""
    windows = [reading.sessions for capture in captures for reading in capture.readings_of(StuckSessions)]
    if not windows:
        return []
    always_stuck = set.intersection(*({session.pid for session in window} for window in windows))
    # The first window may be too short to show that a session is stuck, so most of a short run is enough.
    run_seconds = samples[-1].at - samples[0].at if samples else 0
    min_seconds = min(MIN_STUCK_SECONDS, 0.8 * run_seconds) if run_seconds >= 1 else MIN_STUCK_SECONDS
    lasting = [session for session in windows[-1] if session.seconds >= min_seconds or session.pid in always_stuck]
    return sorted(lasting, key=lambda session: (not session.listening, -session.seconds))


def by_application(sessions: Iterable[SessionHistory]) -> list[list[SessionHistory]]:
    """Group the sessions that have the same application name, user, database, client address and program."""
    groups: dict[SessionId, list[SessionHistory]] = {}
    for session in sessions:
        groups.setdefault(session.who.as_application(), []).append(session)
    return list(groups.values())
