"""Who is connected to a live server, and what each session does. Looks come from one thread, the rest from another."""

import threading
import time
from collections.abc import Iterable

from pgdrill.instruments.sessions.activity import IDLE, Activity, read_activity
from pgdrill.instruments.sessions.readings import SessionRecord, Sessions, StuckSession, StuckSessions
from pgdrill.instruments.sessions.session import TrackedSession
from pgdrill.instruments.waits.sampler import ActivitySample, ActivitySampler
from pgdrill.postgres.servers.guarded_sql import Session
from pgdrill.postgres.servers.listener_positions import ListenerPositions
from pgdrill.postgres.servers.locate import pooler_of
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.postgres.servers.pids import PidTranslator
from pgdrill.postgres.servers.target import Target
from pgdrill.postgres.versions import CHEAP_STATISTICS_FROM
from pgdrill.runs.schema import Role

_MOST_STUCK = 100
_MOST_DEPARTED = 500  # in one window
_POOLER_LOOKUPS = 3  # in one window, since each reads the host's tables of sockets
_OVERLAP_SECONDS = 0.5  # a session's own time of change is taken a moment before it is published
_QUEUE_READS = """
SELECT pg_notification_queue_usage(), (SELECT blks_hit + blks_zeroed FROM pg_stat_slru WHERE lower(name) = 'notify')
"""


class SessionTracker(ActivitySampler):
    def __init__(self, session: Session, target: Target, name: NameMasker) -> None:
        super().__init__(session)
        self.pids = PidTranslator(target)
        self.name = name
        self._target = target
        self._places = ListenerPositions.find(session, target.postmaster, target.major)
        self._guard = threading.Lock()
        self._tracked: dict[int, TrackedSession] = {}
        self._departed: list[SessionRecord] = []
        self._now = 0.0
        self._next_xid: int | None = None
        self._aborted_xids = 0.0
        self._most_listeners: list[int] = []
        self._looks = self._queued = 0

    @property
    def knows_all_listeners(self) -> bool:
        return self._places is not None

    def look(self, with_queue: bool = False) -> ActivitySample:
        found = super().look(with_queue)
        with self._guard:
            for pid in filter(self._tracked.__contains__, found.lock_waiters):
                self._tracked[pid].record.lock_waits += 1
                self._tracked[pid].active = True
            if found.lock_waiters and (holder := self._tracked.get(found.lock_holder or 0)):
                holder.record.lock_holds += 1
                holder.active = True
        return found

    def mark(self, listeners: Iterable[int] = (), notifiers: Iterable[int] = ()) -> None:
        """What probes saw. SQL sees only a session's last statement, and nothing within a trigger."""
        with self._guard:
            for one in filter(None, map(self._tracked.get, notifiers)):
                one.notifies, one.active = one.notifies or [], True
            for one in filter(None, map(self._tracked.get, listeners)):
                one.listening, one.active = one.listening if self._places else True, True

    def take(self, stuck_from: float) -> tuple[Sessions, StuckSessions]:
        """All that was seen since the last call, and who has been unable to read the queue for so many seconds."""
        with self._guard:
            working = [one for one in self._tracked.values() if one.listening and one.record.statements]
        for one in [one for one in working if one.pooler is None][:_POOLER_LOOKUPS]:
            one.pooler = pooler_of(self.pids.to_host_pid(one.row.pid)) if self._target.postmaster else ""
        with self._guard:
            self._count_listeners()
            records = self._departed + [one.take() for one in self._tracked.values() if one.active or one.listening]
            queued = self._places.queued_bytes if self._places else 0
            sessions = Sessions(
                sessions=records,
                looks=self._looks,
                all_listeners_known=self.knows_all_listeners,
                most_listeners=self._most_listeners,
                queued_bytes=queued - self._queued if self._places else None,
            )
            self._departed, self._most_listeners, self._looks, self._queued = [], [], 0, queued
            return sessions, StuckSessions(sessions=self._stuck(stuck_from))

    def _stuck(self, at_least: float) -> list[StuckSession]:
        found = [
            StuckSession(
                pid=pid,
                state=one.row.state or "",
                event=one.stuck_event,
                seconds=seconds,
                listening=one.listening or None,
            )
            for pid, one in self._tracked.items()
            if (seconds := one.stuck_seconds(self._now)) >= at_least
        ]
        return sorted(found, key=lambda session: (not session.listening, -session.seconds))[:_MOST_STUCK]

    def _activity(self) -> ActivitySample:
        activity = read_activity(self._session, self._now - _OVERLAP_SECONDS, self._next_xid)
        if not self._tracked.keys() >= set(activity.quiet):  # the server's clock was set back
            activity = read_activity(self._session, 0, self._next_xid)
        with self._guard:
            self._follow(activity)
        events = dict.fromkeys(activity.quiet, IDLE) | {row.pid: row.event for row in activity.rows}
        self._aborted_xids += (activity.aborted_share or 0) * (activity.next_xid - (self._next_xid or 0))
        self._next_xid = activity.next_xid
        return ActivitySample(time.time(), events, next_xid=activity.next_xid, aborted_xids=self._aborted_xids)

    def _queue(self, found: ActivitySample) -> None:
        if self._target.major < CHEAP_STATISTICS_FROM:
            super()._queue(found)
        else:
            [(found.queue_usage, found.queue_reads)] = self._session.execute(_QUEUE_READS).fetchall()

    def _follow(self, activity: Activity) -> None:
        rows = {row.pid: row for row in activity.rows if row.state and (row.is_client or row.state == "idle")}
        gone = self._tracked.keys() - rows.keys() - set(activity.quiet)
        gone |= {
            pid for pid, row in rows.items() if pid in self._tracked and self._tracked[pid].row.started != row.started
        }
        for one in map(self._tracked.pop, gone):
            if (one.active or one.listening) and len(self._departed) < _MOST_DEPARTED:
                self._departed.append(one.take())
        if new := rows.keys() - self._tracked.keys():
            self._tracked |= {pid: TrackedSession(rows[pid], self.name) for pid in new}
            self.pids.refresh()
        # Delivering does not change a session's state, so a listener that has finished with it comes as a quiet one.
        last_rows = (self._tracked[pid].row for pid in activity.quiet)
        rows |= {row.pid: row._replace(event=IDLE) for row in last_rows if row.event != IDLE}
        for pid, row in rows.items():
            self._tracked[pid].see(row, activity.now, first=not self._now)
            self._tracked[pid].watch_reads(self.pids.to_host_pid(pid) if self._target.postmaster else 0)
        if self._places and (places := self._places.sample(activity.now)) is not None:
            for pid, one in self._tracked.items():
                one.place(places.get(pid))
        self._count_listeners()
        self._now, self._looks = activity.now, self._looks + 1

    def _count_listeners(self) -> None:
        listening = [pid for pid, session in self._tracked.items() if session.listening]
        self._most_listeners = max(listening, self._most_listeners, key=len)


def roles_of(sessions: Sessions) -> dict[int, Role]:
    """A session that does both is a listener, so that signals sent to it count as notifications."""
    notifiers: dict[int, Role] = {one.who.pid: "notifier" for one in sessions.sessions if one.notifies is not None}
    return notifiers | {one.who.pid: "listener" for one in sessions.sessions if one.listening or one.listens}
