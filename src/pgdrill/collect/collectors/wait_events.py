"""What the server's sessions wait for, sampled with SQL. It needs neither root nor the server's host."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import psycopg

from pgdrill.collect.collectors.base import Collector, Recording
from pgdrill.collect.target import MONITOR_NAME
from pgdrill.errors import PgdrillError, Unavailable
from pgdrill.runs.schema import Role, WaitCount, WaitEvents, WaitSample

COMMIT_LOCK_EVENT = "Lock/object"

_NOT_WHILE_HOLDING = (COMMIT_LOCK_EVENT, "Client/ClientRead")
_MOST_SAMPLES = 300
_SHORTEST_INTERVAL = 0.05
_QUEUE_INTERVAL = 1.0
_TIMEOUT_SECONDS = 5

_GUARDS = f"""
SET default_transaction_read_only = on; SET statement_timeout = '{_TIMEOUT_SECONDS}s'; SET lock_timeout = '1s'
"""
_MAY_SEE_ALL = "SELECT pg_catalog.pg_has_role('pg_read_all_stats', 'USAGE')"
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


def look(connection: psycopg.Connection[Any], *, with_locks: bool = True, with_queue: bool = False) -> Look:
    """pg_locks holds up every user of the lock manager, so it is read only while someone waits for an object lock.

    pg_notification_queue_usage() takes the queue's lock and moves its tail: ask for it sparingly.
    """
    found = Look(time.time(), dict(connection.execute(_ACTIVITY, [MONITOR_NAME]).fetchall()))
    if with_locks and COMMIT_LOCK_EVENT in found.events.values():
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


def to_sample(found: Look, role_of: Callable[[int], Role]) -> WaitSample:
    counts = Counter((role_of(pid), event) for pid, event in found.events.items())
    return WaitSample(
        at=found.at,
        events=[WaitCount(role=role, event=event, sessions=count) for (role, event), count in counts.most_common()],
        lock_waiters=found.lock_waiters,
        lock_holder=found.lock_holder,
        lock_holder_event=found.lock_holder_event,
        queue_usage=found.queue_usage,
    )


class WaitSampler(Collector):
    """Samples in a thread, on a session of its own."""

    tags = ("wait-events",)

    def __init__(self, recording: Recording, interval: float | None = None) -> None:
        super().__init__(recording)
        self._interval = interval or max(_SHORTEST_INTERVAL, recording.seconds / _MOST_SAMPLES)
        self._looks: list[Look] = []
        self._failure: psycopg.Error | None = None
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)

    def launch(self) -> None:
        try:
            self._connection = self.target.connect()
            self.resources.callback(self._close)
            self._connection.execute(_GUARDS)
            sees_all = self._connection.execute(_MAY_SEE_ALL).fetchone() == (True,)
        except (psycopg.Error, PgdrillError) as error:
            raise Unavailable(f"cannot open a session to sample wait events: {_first_line(error)}") from error
        if not sees_all:
            self.recording.warn(
                "hidden-sessions",
                "Wait events cover only this role's own sessions. To see them all: GRANT pg_monitor TO the role.",
            )

    def begin(self) -> None:
        self._thread.start()

    def end(self) -> None:
        self._over.set()

    def read(self) -> None:
        self._thread.join(2 * _TIMEOUT_SECONDS)
        looks = list(self._looks)
        cause = _first_line(self._failure) if self._failure else None
        if not looks:
            raise Unavailable(f"no wait events were sampled: {cause or 'the server did not answer in time'}")
        if cause:
            self.recording.warn("lost-samples", f"Some samples of wait events failed, and {len(looks)} remain: {cause}")
        self.recording.capture.readings.append(
            WaitEvents(samples=[to_sample(found, self.recording.role) for found in looks])
        )

    def _sample(self) -> None:
        queue_due = 0.0
        while not self._connection.closed:
            started = time.monotonic()
            try:
                self._looks.append(look(self._connection, with_queue=started >= queue_due))
            except psycopg.Error as error:
                self._failure = error
            if started >= queue_due:
                queue_due = started + _QUEUE_INTERVAL
            # A server that is slow to answer still gets half an interval of rest.
            if self._over.wait(max(started + self._interval - time.monotonic(), self._interval / 2)):
                return

    def _close(self) -> None:
        self._over.set()
        if self._thread.is_alive():
            self._thread.join(_TIMEOUT_SECONDS)
        if not self._thread.is_alive():  # libpq's connection may not be freed under a thread that is using it
            self._connection.close()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
