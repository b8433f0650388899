"""Sample what a server's sessions wait for, with SQL. It needs neither root nor the server's host."""

import contextlib
import re
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import psycopg

from pgdrill.instruments.waits.readings import WaitCount, WaitSample
from pgdrill.postgres.servers.guarded_sql import TIMEOUT_ERRORS, Session
from pgdrill.postgres.servers.target import MONITOR_NAME
from pgdrill.runs.schema import Role

COMMIT_LOCK_EVENT = "Lock/object"
MAX_BUFFERED_SAMPLES = 300
"""That wait to be taken."""

_NOT_WHILE_HOLDING = (COMMIT_LOCK_EVENT, "Client/ClientRead")
_COMMITTING = re.compile(r"IO/WAL|LWLock/WAL(Write|Insert|BufMapping)|IPC/SyncRep|IO/SLRU|LWLock/Notify", re.IGNORECASE)
_MOST_CONTENDERS = 10_000

# Without the right to see a session, its backend_type is null too.
_ACTIVITY = """
SELECT pid, coalesce(wait_event_type || '/' || wait_event, 'CPU') FROM pg_catalog.pg_stat_activity
WHERE backend_type IS NOT NULL AND pid <> pg_catalog.pg_backend_pid() AND application_name IS DISTINCT FROM %s
"""
_COMMIT_LOCK = """
SELECT pid, granted FROM pg_catalog.pg_locks
WHERE locktype = 'object' AND classid = 1262 AND objid = 0 AND mode = 'AccessExclusiveLock'
"""
# One statement, so that the holder's wait event is read microseconds after the lock, not a round trip later.
_HOLDER_AND_WAITERS = f"""
SELECT pid, granted, CASE WHEN granted THEN (
    SELECT coalesce(wait_event_type || '/' || wait_event, 'CPU') FROM pg_catalog.pg_stat_get_activity(locks.pid)
    WHERE backend_type IS NOT NULL
) END FROM ({_COMMIT_LOCK}) AS locks
"""


@dataclass
class ActivitySample:
    """One look at the server, before roles are known."""

    at: float
    events: dict[int, str]
    """By pid."""
    lock_waiters: list[int] = field(default_factory=list)
    lock_holder: int | None = None
    lock_holder_event: str | None = None
    queue_usage: float | None = None
    next_xid: int | None = None
    aborted_xids: float | None = None
    queue_reads: int | None = None


class ActivitySampler:
    """Takes one look after another."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._contenders: set[int] = set()

    def look(self, with_queue: bool = False) -> ActivitySample:
        """pg_locks holds up every user of the lock manager, so it is read only while someone waits for an object lock.

        pg_notification_queue_usage() takes the queue's lock and moves its tail: ask for it sparingly.
        """
        found = self._activity()
        if COMMIT_LOCK_EVENT in found.events.values():
            self._commit_lock(found)
        if with_queue:
            self._queue(found)
        return found

    def _activity(self) -> ActivitySample:
        return ActivitySample(time.time(), dict(self._session.execute(_ACTIVITY, [MONITOR_NAME]).fetchall()))

    def _queue(self, found: ActivitySample) -> None:
        [(found.queue_usage,)] = self._session.execute("SELECT pg_catalog.pg_notification_queue_usage()").fetchall()

    def _commit_lock(self, found: ActivitySample) -> None:
        rows = self._session.execute(_HOLDER_AND_WAITERS).fetchall()
        found.lock_waiters = [pid for pid, granted, _ in rows if not granted]
        if not found.lock_waiters:  # a queue of short holds can clear between the two queries
            queued = (pid for pid, event in found.events.items() if event == COMMIT_LOCK_EVENT)
            found.lock_waiters = [pid for pid in queued if pid in self._contenders]
        if len(self._contenders) > _MOST_CONTENDERS:
            self._contenders.clear()
        self._contenders.update(pid for pid, _, _ in rows)
        for pid, _, event in (row for row in rows if row[1]):
            found.lock_holder = pid
            if event == found.events.get(pid) and event not in _NOT_WHILE_HOLDING:
                found.lock_holder_event = event
            else:
                # A short hold is over before its event is read. But of the sessions that queue for the lock, only
                # the one that holds it can be writing its commit.
                theirs = (event for pid, event in found.events.items() if pid in self._contenders)
                found.lock_holder_event = next(filter(_COMMITTING.match, theirs), "CPU")


def _to_sample(found: ActivitySample, role_of: Callable[[int], Role]) -> WaitSample:
    counts = Counter((role_of(pid), event) for pid, event in found.events.items())
    return WaitSample(
        at=found.at,
        events=[WaitCount(role=role, event=event, sessions=count) for (role, event), count in counts.most_common()],
        lock_waiters=len(found.lock_waiters),
        lock_holder=found.lock_holder,
        lock_holder_event=found.lock_holder_event,
        queue_usage=found.queue_usage,
        next_xid=found.next_xid,
        aborted_xids=found.aborted_xids,
        queue_reads=found.queue_reads,
    )


class SamplerThread:
    """Looks again and again, in a thread. The session's queries must be guarded, or it could never be stopped."""

    def __init__(
        self, looker: ActivitySampler, interval: float, *, queue_interval: float = 1, per_session: float = 0
    ) -> None:
        """A look's cost grows with the number of sessions; with `per_session` seconds, the pause does too."""
        self._looker = looker
        self._interval, self._queue_interval, self._per_session = interval, queue_interval, per_session
        self._looks: deque[ActivitySample] = deque(maxlen=MAX_BUFFERED_SAMPLES)
        self.failure: psycopg.Error | None = None
        self.over = threading.Event()

    def raise_if_failed(self) -> None:
        if self.failure:
            raise self.failure

    def take(self, role_of: Callable[[int], Role]) -> list[WaitSample]:
        """The looks since the last call."""
        return [_to_sample(self._looks.popleft(), role_of) for _ in range(len(self._looks))]

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._sample, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self.over.set()
            thread.join()

    def _sample(self) -> None:
        pause, queue_due = self._interval, 0.0
        try:
            while True:
                with contextlib.suppress(*TIMEOUT_ERRORS):
                    if with_queue := time.monotonic() >= queue_due:
                        queue_due = time.monotonic() + self._queue_interval
                    found = self._looker.look(with_queue)
                    self._looks.append(found)
                    pause = max(self._interval, len(found.events) * self._per_session)
                if self.over.wait(pause):
                    return
        except psycopg.Error as error:
            self.failure = error
            self.over.set()
