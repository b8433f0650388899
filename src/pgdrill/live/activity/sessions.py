"""Each session of a live server, over the whole run."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from pgdrill.instruments.sessions.readings import SessionRecord, Sessions, StuckSession
from pgdrill.instruments.traffic.readings import Deliveries, Traffic
from pgdrill.instruments.waits.readings import BLOCKED
from pgdrill.runs.schema import Capture, SessionId


@dataclass
class SessionHistory:
    who: SessionId
    first: float = 0
    last: float = 0
    """Unix times of the windows in which it showed."""
    listening: bool | None = None
    """At any time."""
    among_most_listeners: bool = False
    """Whether it listened at the time when most sessions did. A client that reconnects then counts once."""
    applications: list[str] = field(default_factory=list)
    listens_to: list[str] = field(default_factory=list)
    notifies: Counter[str] | None = None
    """By channel: calls, or 0 for a channel that only SQL showed. None if it was not seen to notify."""
    events: Counter[str] = field(default_factory=Counter)
    tallies: Counter[str] = field(default_factory=Counter)
    """Sums of the counts of its SessionRecords, by their names."""
    pooler: str = ""
    longest_transaction: float = 0
    busy_from: float | None = None
    late_seconds: float | None = None
    behind_bytes: int | None = None
    blocked_from: float | None = None
    advanced: float | None = None
    """When it last showed progress, having been blocked on its client."""
    commits: int = 0
    largest: int = 0
    storm_times: list[float] = field(default_factory=list)
    """The edges of the windows in which it made its largest transactions."""
    listen_calls: int = 0
    unlistened_all: bool = False
    deliveries: int | None = None
    stuck: StuckSession | None = None
    """At the end."""

    @property
    def party(self) -> SessionId:
        """What it has in common with the other sessions of its application."""
        return replace(self.who, pid=0)


_TALLIES = (
    "lock_waits",
    "lock_holds",
    "statements",
    "listens",
    "unlistens",
    "stopped",
    "renames",
    "transactions_ended",
)
STORM = 1000
"""Calls of NOTIFY in one transaction."""


def follow_sessions(captures: Sequence[Capture], stuck: Iterable[StuckSession]) -> dict[int, SessionHistory]:
    seen: dict[int, SessionHistory] = {}
    blocked: set[int] = set()
    times = [time for capture in captures for time in (capture.start, capture.end) if time] or [0]
    end = times[0]
    for capture in captures:
        start, end = capture.start or end, capture.end or end
        records = [record for one in capture.readings if isinstance(one, Sessions) for record in one.sessions]
        for record in records:
            _add(
                seen.get(record.who.pid) or seen.setdefault(record.who.pid, SessionHistory(record.who, start)),
                record,
                start,
                end,
            )
        for reading in capture.readings:
            if isinstance(reading, Traffic):
                _add_traffic(seen, reading, start, end)
            elif isinstance(reading, Deliveries):
                _add_deliveries(seen, reading, blocked, end)
        blocked = {record.who.pid for record in records if BLOCKED in record.events} if records else blocked
    for pid in _most_listeners(captures, seen):
        seen[pid].among_most_listeners = True
    for session in stuck:
        one = seen.setdefault(session.pid, SessionHistory(SessionId(pid=session.pid)))
        one.stuck, one.listening = session, session.listening or one.listening
        one.among_most_listeners |= bool(session.listening)
    return seen


def _most_listeners(captures: Sequence[Capture], seen: dict[int, SessionHistory]) -> set[int]:
    """Where a run did not record that, it is the most that listened in two windows in a row."""
    session_readings = [
        reading for capture in captures for reading in capture.readings if isinstance(reading, Sessions)
    ]
    if any(tracker.most_listeners is None for tracker in session_readings):
        windows = [{record.who.pid for record in tracker.sessions if record.listening} for tracker in session_readings]
        moments = [earlier & later for earlier, later in itertools.pairwise(windows)] or windows
    else:
        moments = [set(tracker.most_listeners or ()) for tracker in session_readings]
    return max(reversed(moments), key=len, default=set()) & seen.keys()


def _add(one: SessionHistory, record: SessionRecord, start: float, end: float) -> None:
    one.who, one.last, one.pooler = record.who, end, record.pooler or one.pooler
    one.listening, one.behind_bytes = one.listening or record.listening, record.behind_bytes
    if record.listening and record.who.application not in one.applications:
        one.applications.append(record.who.application)
    one.listens_to += [channel for channel in record.listens_to if channel not in one.listens_to]
    if record.late_seconds is not None:
        one.late_seconds = max(one.late_seconds or 0, record.late_seconds)
    if record.notifies is not None:
        one.notifies = one.notifies if one.notifies is not None else Counter()
        one.notifies.update(dict.fromkeys(record.notifies, 0))
    if not (record.events or record.statements or record.lock_waits or record.lock_holds or record.stopped):
        return
    one.events.update(record.events)
    one.tallies.update({name: getattr(record, name) for name in _TALLIES})
    one.longest_transaction = max(one.longest_transaction, record.longest_transaction)
    if record.longest_transaction >= 1:
        one.busy_from = one.busy_from or start
    if BLOCKED in record.events:
        one.blocked_from = one.blocked_from or start
    if record.advances:
        one.advanced = end


def _add_traffic(seen: dict[int, SessionHistory], traffic: Traffic, start: float, end: float) -> None:
    for sent in traffic.sent:
        if one := seen.get(sent.pid):
            one.notifies = one.notifies if one.notifies is not None else Counter()
            one.notifies[sent.channel] += sent.count
    for pid in seen.keys() & {*traffic.largest, *traffic.commits, *traffic.listens, *traffic.cleared}:
        one, largest = seen[pid], traffic.largest.get(pid, 0)
        one.commits += traffic.commits.get(pid, 0)
        one.listen_calls += traffic.listens.get(pid, 0)
        one.unlistened_all |= pid in traffic.cleared
        one.largest = max(one.largest, largest)
        one.storm_times += [start, end] * (largest >= STORM)


def _add_deliveries(seen: dict[int, SessionHistory], deliveries: Deliveries, blocked: set[int], end: float) -> None:
    for pid, one in seen.items():
        count = deliveries.by_listener.get(pid, 0)
        if count or one.listening:
            one.deliveries = (one.deliveries or 0) + count
            one.listens_to += [name for name in deliveries.channels.get(pid, []) if name not in one.listens_to]
        if count and pid in blocked:
            one.advanced = end


def by_party(sessions: Iterable[SessionHistory]) -> dict[SessionId, list[SessionHistory]]:
    parties: dict[SessionId, list[SessionHistory]] = {}
    for one in sessions:
        parties.setdefault(one.party, []).append(one)
    return parties
