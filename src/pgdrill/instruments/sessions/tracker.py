"""Who is connected to a live server, and what each session does."""

import threading
import time
from collections import Counter

from pgdrill.capture.recorder import ClosedWindow, Recorded, Recorder, Setup
from pgdrill.instruments.sessions.activity import IDLE, Activity, read_activity
from pgdrill.instruments.sessions.backends import BackendReader
from pgdrill.instruments.sessions.counters import read_counters
from pgdrill.instruments.sessions.departures import Departures
from pgdrill.instruments.sessions.readings import Sessions, StuckSessions
from pgdrill.instruments.sessions.session import TrackedSession, session_id
from pgdrill.instruments.sessions.statements import SampledShape, StatementCounter
from pgdrill.instruments.waits.readings import LongWaits, WaitEvents
from pgdrill.instruments.waits.sampler import ActivitySample, ActivitySampler, SamplerThread
from pgdrill.postgres.servers.clients import pooler_of
from pgdrill.postgres.servers.guarded_sql import Session
from pgdrill.postgres.servers.listener_positions import ListenerPositions
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.postgres.servers.pids import PidTranslator
from pgdrill.postgres.servers.target import Target
from pgdrill.postgres.versions import CHEAP_STATISTICS_FROM
from pgdrill.runs.schema import Role, SessionId

_STUCK_SECONDS = 1
_MAX_STUCK = 100
_WORKING_SECONDS = 2
_MAX_DEPARTED = 500  # in one window
_MAX_POOLER_LOOKUPS = 3  # in one window, since each reads the host's tables of sockets
_OVERLAP_SECONDS = 0.5  # A session's own time of change is taken a moment before it is published.
_SLOW_STATISTICS_SECONDS = 5  # between two readings of the counters, where each makes the server write a file
_QUEUE_READS = """
SELECT pg_notification_queue_usage(), (SELECT blks_hit + blks_zeroed FROM pg_stat_slru WHERE lower(name) = 'notify')
"""
_HAS_PG_STAT_LOCK = "SELECT coalesce(has_table_privilege(to_regclass('pg_catalog.pg_stat_lock'), 'SELECT'), false)"
_LONG_WAITS = """
SELECT waits, wait_time::float8 / 1000, extract(epoch FROM stats_reset)::float8,
    extract(epoch FROM current_setting('deadlock_timeout')::interval)::float8
FROM pg_catalog.pg_stat_lock WHERE locktype = 'object'
"""


class SessionTracker(ActivitySampler):
    """A SamplerThread calls `sample`, the host's sampler `labels`, and the main thread the other methods."""

    def __init__(self, session: Session, target: Target, mask: NameMasker) -> None:
        super().__init__(session)
        self.pids, self.mask, self._target = PidTranslator(target), mask, target
        self._positions = ListenerPositions.find(session, target.postmaster, target.major)
        self.knows_all_listeners = self._positions is not None
        self._counts_long_waits = session.execute(_HAS_PG_STAT_LOCK).fetchall() == [(True,)]
        self._lock = threading.Lock()
        self._tracked: dict[int, TrackedSession] = {}
        self._statements, self._departures = StatementCounter(), Departures()
        self._backends = BackendReader(target, self.pids)
        self._now = self._aborted_xids = self._counters_due = 0.0
        self._next_xid: int | None = None
        self._queued_bytes = 0  # at the last `drain`
        self._window = self._new_window()

    def sample(self, with_queue: bool = False) -> ActivitySample:
        sample = super().sample(with_queue)
        with self._lock:
            for waiter in (self._tracked[pid] for pid in sample.lock_waiters if pid in self._tracked):
                waiter.record.lock_waits += 1
                waiter.active = waiter.has_used_lock = True
            if sample.lock_waiters and (holder := self._tracked.get(sample.lock_holder or 0)):
                holder.record.lock_holds += 1
                holder.active = holder.has_used_lock = True
        return sample

    def note_roles(self, roles: dict[int, Role]) -> None:
        """Note what probes saw, by the host's pids. SQL sees only a last statement, and nothing within a trigger."""
        with self._lock:
            for host_pid, role in roles.items():
                if session := self._tracked.get(self.pids.to_sql_pid(host_pid)):
                    session.active = True
                    if role == "notifier":
                        session.notifies = session.notifies or []
                    elif not self.knows_all_listeners:
                        session.listening = True

    def labels(self) -> dict[int, tuple[SessionId, Role]]:
        """Return each session's application and role, by the host's pid."""
        with self._lock:
            return {
                self.pids.to_host_pid(pid): (session.record.who.as_application(), session.role)
                for pid, session in self._tracked.items()
            }

    def drain(self, min_stuck_seconds: float) -> tuple[Sessions, StuckSessions]:
        """Return all that was seen since the last call, and the sessions that have been unable to read the queue."""
        with self._lock:
            working = [session for session in self._tracked.values() if session.listening and session.record.statements]
        for session in [session for session in working if session.pooler is None][:_MAX_POOLER_LOOKUPS]:
            session.pooler = pooler_of(self.pids.to_host_pid(session.row.pid)) if self._target.postmaster else ""
        with self._lock:
            self._count_listeners()
            window, self._window = self._window, self._new_window()
            tracked = self._tracked.values()
            window.sessions += [session.drain() for session in tracked if session.active or session.listening]
            window.departed = self._departures.missing(window.sessions, self._now)
            window.statements = self._statements.drain_active()
            if self._positions:
                window.queued_bytes = self._positions.queued_bytes - self._queued_bytes
                self._queued_bytes += window.queued_bytes
            candidates = [session.as_stuck(self._now) for session in tracked]
        stuck = [candidate for candidate in candidates if candidate.seconds >= min_stuck_seconds]
        stuck.sort(key=lambda session: (not session.listening, -session.seconds))
        return window, StuckSessions(sessions=stuck[:_MAX_STUCK])

    def count_working_listeners(self) -> int:
        """Return how many listeners belong to an application that has run statements lately."""
        with self._lock:
            sessions = self._tracked.values()
            working = {
                session.record.who.as_application()
                for session in sessions
                if self._now - (session.row.statement_started or 0) < _WORKING_SECONDS
                and session.row.verb_and_channel()[0] != "listen"
            }
            return sum(session.record.who.as_application() in working for session in sessions if session.listening)

    def drain_shapes(self) -> Counter[SampledShape]:
        with self._lock:
            return self._statements.drain_shapes()

    def _new_window(self) -> Sessions:
        """Return an empty reading. Until `drain` completes it, it lists only the sessions that have departed."""
        return Sessions(sessions=[], looks=0, all_listeners_known=self.knows_all_listeners, most_listeners=[])

    def _read_activity(self) -> ActivitySample:
        notifiers = [pid for pid, session in self._tracked.items() if session.role == "notifier"]
        since = self._now - _OVERLAP_SECONDS
        activity = read_activity(self._session, self._target.major, since, self._next_xid, notifiers)
        if not self._tracked.keys() >= set(activity.quiet):  # The server's clock was set back.
            activity = read_activity(self._session, self._target.major, 0, self._next_xid)
        with self._lock:
            self._update(activity)
        events = dict.fromkeys(activity.quiet, IDLE) | {row.pid: row.event for row in activity.rows}
        self._aborted_xids += (activity.aborted_share or 0) * (activity.next_xid - (self._next_xid or 0))
        self._next_xid = activity.next_xid
        return ActivitySample(time.time(), events, next_xid=activity.next_xid, aborted_xids=self._aborted_xids)

    def _read_queue(self, sample: ActivitySample) -> None:
        if self._target.major < CHEAP_STATISTICS_FROM:
            super()._read_queue(sample)
        else:
            [(sample.queue_usage, sample.queue_reads)] = self._session.execute(_QUEUE_READS).fetchall()
        if self._target.major >= CHEAP_STATISTICS_FROM or time.monotonic() >= self._counters_due:
            self._counters_due = time.monotonic() + _SLOW_STATISTICS_SECONDS
            sample.counters = read_counters(self._session, self._target.major)
        if self._counts_long_waits:
            sample.long_waits = next((LongWaits(*row) for row in self._session.execute(_LONG_WAITS).fetchall()), None)

    def _update(self, activity: Activity) -> None:
        rows = {row.pid: row for row in activity.rows if row.state and (row.is_client or row.state == "idle")}
        gone = self._tracked.keys() - rows.keys() - set(activity.quiet)
        reused = {pid for pid in rows.keys() & self._tracked if self._tracked[pid].row.started != rows[pid].started}
        for session in map(self._tracked.pop, gone | reused):
            if session.listening:
                session.record.ended.append((self._now + activity.now) / 2)
            if (session.active or session.listening) and len(self._window.sessions) < _MAX_DEPARTED:
                self._window.sessions.append(session.drain())
        if new := rows.keys() - self._tracked.keys():
            self._tracked |= {pid: TrackedSession(rows[pid], self.mask) for pid in new}
            self.pids.refresh()
        # Delivering does not change a session's state, so a listener that has finished with it comes as a quiet one.
        last_rows = (self._tracked[pid].row for pid in activity.quiet)
        rows |= {row.pid: row._replace(event=IDLE) for row in last_rows if row.event != IDLE}
        for pid, row in rows.items():
            self._tracked[pid].update(row, activity.now, is_first_sample=not self._now)
            self._tracked[pid].update_bytes_read(self.pids.to_host_pid(pid) if self._target.postmaster else 0)
        positions = self._positions.sample(activity.now) if self._positions else None
        if positions is not None:
            for pid, session in self._tracked.items():
                session.update_position(positions.get(pid))
        self._backends.update_channels(self._tracked.values(), activity.now)
        self._backends.update_programs(self._tracked.values())
        for session in self._tracked.values():
            session.update_listening(self._now, activity.now)
        self._count_listeners()
        self._count_statements(activity)
        self._now = activity.now
        self._window.looks += 1

    def _count_statements(self, activity: Activity) -> None:
        for row in activity.rows:
            if row.state != "active" and row.pid not in activity.shapes:
                continue
            session = self._tracked.get(row.pid)
            who = (session.record.who if session else session_id(row, self.mask)).as_application()
            if row.state == "active":
                self._statements.add_active(row, who, activity.now)
            if row.database and row.pid in activity.shapes:
                self._statements.add_shape(SampledShape(who, row.database, activity.shapes[row.pid]))

    def _count_listeners(self) -> None:
        listening = [pid for pid, session in self._tracked.items() if session.listening]
        self._window.most_listeners = max(listening, self._window.most_listeners or [], key=len)


class SessionRecorder(Recorder):
    """Hands over what SQL has seen. Its sampler runs between windows too, so `read` may be called after every one."""

    tags = ("sessions", "stuck-sessions", "wait-events")

    def __init__(self, setup: Setup, tracker: SessionTracker, thread: SamplerThread) -> None:
        super().__init__(setup)
        self._tracker, self._thread = tracker, thread
        self.roles: dict[int, Role] = {}  # of the last window, by the host's pids

    def read(self, window: ClosedWindow) -> Recorded:
        seconds = window.load.seconds if window.load else _STUCK_SECONDS
        sessions, stuck = self._tracker.drain(min_stuck_seconds=min(seconds, _STUCK_SECONDS))
        records = sessions.sessions
        # A session that does both is a listener, so that signals sent to it count as notifications.
        roles: dict[int, Role] = {record.who.pid: "notifier" for record in records if record.notifies is not None}
        roles |= {record.who.pid: "listener" for record in records if record.listening or record.listens}
        self.roles = {self._tracker.pids.to_host_pid(pid): role for pid, role in roles.items()}
        yield from (stuck, sessions)
        if samples := self._thread.drain(lambda pid: roles.get(pid, "other")):
            yield WaitEvents(samples=samples)
