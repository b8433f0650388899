"""Sample what a server's sessions wait for, with SQL. It needs neither root nor the server's host."""

import contextlib
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import psycopg

from pgdrill.collect.guarded_sql import TOO_BUSY, Session
from pgdrill.collect.target import MONITOR_NAME
from pgdrill.runs.schema import Role, WaitCount, WaitSample

COMMIT_LOCK_EVENT = "Lock/object"
MOST_LOOKS = 300
"""That wait to be taken."""

_NOT_WHILE_HOLDING = (COMMIT_LOCK_EVENT, "Client/ClientRead")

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
class Look:
    """One look at the server, before roles are known."""

    at: float
    events: dict[int, str]
    """By pid."""
    lock_waiters: int = 0
    lock_holder: int | None = None
    lock_holder_event: str | None = None
    queue_usage: float | None = None


def look(connection: Session, *, with_queue: bool = False) -> Look:
    """pg_locks holds up every user of the lock manager, so it is read only while someone waits for an object lock.

    pg_notification_queue_usage() takes the queue's lock and moves its tail: ask for it sparingly.
    """
    found = Look(time.time(), dict(connection.execute(_ACTIVITY, [MONITOR_NAME]).fetchall()))
    if COMMIT_LOCK_EVENT in found.events.values():
        for pid, granted, event in connection.execute(_HOLDER_AND_WAITERS):
            if granted:
                # A short hold is over before its event is read. Believe only one that lasted through both queries.
                lasted = event == found.events.get(pid) and event not in _NOT_WHILE_HOLDING
                found.lock_holder, found.lock_holder_event = pid, event if lasted else None
            else:
                found.lock_waiters += 1
    if with_queue:
        [(found.queue_usage,)] = connection.execute("SELECT pg_catalog.pg_notification_queue_usage()").fetchall()
    return found


def _to_sample(found: Look, role_of: Callable[[int], Role]) -> WaitSample:
    counts = Counter((role_of(pid), event) for pid, event in found.events.items())
    return WaitSample(
        at=found.at,
        events=[WaitCount(role=role, event=event, sessions=count) for (role, event), count in counts.most_common()],
        lock_waiters=found.lock_waiters,
        lock_holder=found.lock_holder,
        lock_holder_event=found.lock_holder_event,
        queue_usage=found.queue_usage,
    )


class Lookout:
    """Looks again and again, in a thread. The session's queries must be guarded, or it could never be stopped."""

    def __init__(self, session: Session, interval: float, *, queue_interval: float = 1, per_session: float = 0) -> None:
        """A look's cost grows with the number of sessions; with `per_session` seconds, the pause does too."""
        self._session = session
        self._interval, self._queue_interval, self._per_session = interval, queue_interval, per_session
        self._looks: deque[Look] = deque(maxlen=MOST_LOOKS)
        self.failure: psycopg.Error | None = None
        self.over = threading.Event()

    def check(self) -> None:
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
                with contextlib.suppress(*TOO_BUSY):
                    if with_queue := time.monotonic() >= queue_due:
                        queue_due = time.monotonic() + self._queue_interval
                    found = look(self._session, with_queue=with_queue)
                    self._looks.append(found)
                    pause = max(self._interval, len(found.events) * self._per_session)
                if self.over.wait(pause):
                    return
        except psycopg.Error as error:
            self.failure = error
            self.over.set()
