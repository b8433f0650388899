"""Sample what a server's sessions wait for, with SQL. It needs neither root nor the server's host."""

import contextlib
import re
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import psycopg

from pgdrill.instruments.waits.readings import OBJECT_LOCK_EVENT, LongWaits, ServerCounters, WaitCount, WaitSample
from pgdrill.postgres.servers.guarded_sql import TIMEOUT_ERRORS, Session
from pgdrill.postgres.servers.target import MONITOR_NAME
from pgdrill.runs.schema import Role

MAX_BUFFERED_SAMPLES = 300
_NOT_WHILE_HOLDING = (OBJECT_LOCK_EVENT, "Client/ClientRead")
_COMMITTING = re.compile(r"IO/WAL|LWLock/WAL(Write|Insert|BufMapping)|IPC/SyncRep|IO/SLRU|LWLock/Notify", re.IGNORECASE)
_MAX_CONTENDERS = 10_000

# Without the right to see a session, its backend_type is null too.
_ACTIVITY = """
SELECT pid, coalesce(wait_event_type || '/' || wait_event, 'CPU') FROM pg_catalog.pg_stat_activity
WHERE backend_type IS NOT NULL AND pid <> pg_catalog.pg_backend_pid() AND application_name IS DISTINCT FROM %s
"""
# One statement, so that the holder's wait event is read microseconds after the lock, not a round trip later.
_HOLDER_AND_WAITERS = """
SELECT is_commit_lock, pid, granted, CASE WHEN granted THEN (
    SELECT coalesce(wait_event_type || '/' || wait_event, 'CPU') FROM pg_catalog.pg_stat_get_activity(locks.pid)
    WHERE backend_type IS NOT NULL
) END FROM (
    SELECT pid, granted, classid = 1262 AND objid = 0 AND mode = 'AccessExclusiveLock' AS is_commit_lock
    FROM pg_catalog.pg_locks WHERE locktype = 'object'
) AS locks
WHERE is_commit_lock OR NOT granted
"""


@dataclass
class ActivitySample:
    """A WaitSample with pids in place of counts, since the sessions' roles are not yet known."""

    at: float
    events: dict[int, str]  # by pid
    lock_waiters: list[int] = field(default_factory=list)
    other_object_waiters: int = 0
    lock_holder: int | None = None
    lock_holder_event: str | None = None
    queue_usage: float | None = None
    next_xid: int | None = None
    aborted_xids: float | None = None
    queue_reads: int | None = None
    long_waits: LongWaits | None = None
    counters: ServerCounters | None = None

    def count_by_role(self, role_of: Callable[[int], Role]) -> WaitSample:
        counts = Counter((role_of(pid), event) for pid, event in self.events.items())
        events = [WaitCount(role=role, event=event, sessions=count) for (role, event), count in counts.most_common()]
        fields: dict[str, Any] = {**vars(self), "events": events, "lock_waiters": len(self.lock_waiters)}
        return WaitSample(**fields)


class ActivitySampler:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._contenders: set[int] = set()  # the pids that have held or awaited the commit lock

    def sample(self, with_queue: bool = False) -> ActivitySample:
        """Take one sample. Use `with_queue` sparingly: the query takes the queue's lock and moves its tail."""
        sample = self._read_activity()
        if OBJECT_LOCK_EVENT in sample.events.values():  # Reading pg_locks holds up every user of the lock manager.
            self._read_commit_lock(sample)
        if with_queue:
            self._read_queue(sample)
        return sample

    def _read_activity(self) -> ActivitySample:
        return ActivitySample(time.time(), dict(self._session.execute(_ACTIVITY, [MONITOR_NAME]).fetchall()))

    def _read_queue(self, sample: ActivitySample) -> None:
        [(sample.queue_usage,)] = self._session.execute("SELECT pg_catalog.pg_notification_queue_usage()").fetchall()

    def _read_commit_lock(self, sample: ActivitySample) -> None:
        all_rows = self._session.execute(_HOLDER_AND_WAITERS).fetchall()
        rows = [row for is_commit_lock, *row in all_rows if is_commit_lock]
        sample.other_object_waiters = len(all_rows) - len(rows)
        # A queue of short holds can clear between the two queries. Known contenders then stand for its waiters.
        queued = [pid for pid, event in sample.events.items() if event == OBJECT_LOCK_EVENT and pid in self._contenders]
        sample.lock_waiters = [pid for pid, granted, _ in rows if not granted] or queued
        if len(self._contenders) > _MAX_CONTENDERS:
            self._contenders.clear()
        self._contenders.update(pid for pid, _, _ in rows)
        for pid, granted, event in rows:
            if granted:
                sample.lock_holder, sample.lock_holder_event = pid, self._holder_event(sample, pid, event)

    def _holder_event(self, sample: ActivitySample, holder: int, event: str | None) -> str | None:
        if event == sample.events.get(holder) and event not in _NOT_WHILE_HOLDING:
            return event
        # A short hold has ended before its event is read. But of the sessions that contend for the lock, only the
        # holder can be writing its commit.
        contenders_events = (event for pid, event in sample.events.items() if pid in self._contenders)
        return next(filter(_COMMITTING.match, contenders_events), "CPU")


@dataclass
class SamplerThread:
    """Takes samples in a thread. The session's queries must be guarded, or the thread could never be stopped."""

    sampler: ActivitySampler
    interval: float  # in seconds, as are the next two
    queue_interval: float = 1
    interval_per_session: float = 0  # A sample's cost grows with the number of sessions, so the pause may too.
    failure: psycopg.Error | None = None
    stopped: threading.Event = field(default_factory=threading.Event)
    _samples: deque[ActivitySample] = field(default_factory=lambda: deque(maxlen=MAX_BUFFERED_SAMPLES))

    def raise_if_failed(self) -> None:
        if self.failure:
            raise self.failure

    def drain(self, role_of: Callable[[int], Role]) -> list[WaitSample]:
        """Return the samples since the last call."""
        return [self._samples.popleft().count_by_role(role_of) for _ in range(len(self._samples))]

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self.stopped.set()
            thread.join()

    def _run(self) -> None:
        pause, queue_due = self.interval, 0.0
        try:
            while True:
                with contextlib.suppress(*TIMEOUT_ERRORS):
                    if with_queue := time.monotonic() >= queue_due:
                        queue_due = time.monotonic() + self.queue_interval
                    sample = self.sampler.sample(with_queue)
                    self._samples.append(sample)
                    pause = max(self.interval, len(sample.events) * self.interval_per_session)
                if self.stopped.wait(pause):
                    return
        except psycopg.Error as error:
            self.failure = error
            self.stopped.set()
