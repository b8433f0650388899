"""Who is connected, what each session seems to be for, and which are stuck. No query text leaves the server."""

import time
from typing import NamedTuple

from pgdrill.collect.guarded_sql import TOO_BUSY, Session
from pgdrill.collect.target import MONITOR_NAME
from pgdrill.runs.schema import Role, StuckSession

_MOST_STUCK = 100

# A LISTEN counts only once its session is idle: until it commits, it has no effect. An idle listener's xact_start is
# left over from its last statement.
_QUERY = rf"""
SELECT pid, backend_start, state, coalesce(wait_event_type || '/' || wait_event, 'CPU'),
       CASE WHEN state <> 'idle' THEN extract(epoch FROM clock_timestamp() - coalesce(xact_start, state_change)) END
           ::float8,
       state = 'idle' AND left(query, 64) ~* '^\s*listen\M',
       left(query, 256) ~* '^\s*notify\M|\mpg_notify\s*\('
FROM pg_stat_activity
WHERE backend_type = 'client backend' AND state IS NOT NULL AND application_name <> '{MONITOR_NAME}'
"""


class _Row(NamedTuple):
    pid: int
    started: object
    state: str
    event: str
    transaction_seconds: float | None
    said_listen: bool
    said_notify: bool


class Census:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._rows: dict[int, _Row] = {}
        self._blocked_since: dict[int, float] = {}
        self.listeners: set[int] = set()
        self.notifiers: set[int] = set()
        """Probes add to both. SQL alone sees only a session's last statement, and nothing within a trigger."""

    def look(self) -> None:
        before, now = self._rows, time.monotonic()
        try:
            self._rows = {row[0]: _Row(*row) for row in self._session.execute(_QUERY).fetchall()}
        except TOO_BUSY:
            return
        rows = self._rows.values()
        reused = {row.pid for row in rows if before.get(row.pid, row).started != row.started}
        self.listeners = (self.listeners - reused) | {row.pid for row in rows if row.said_listen}
        self.notifiers = (self.notifiers - reused) | {row.pid for row in rows if row.said_notify}
        blocked = (row.pid for row in rows if row.event == "Client/ClientWrite")
        self._blocked_since = {pid: self._blocked_since.get(pid, now) for pid in blocked}

    def forget_the_departed(self) -> None:
        """Between windows, since a session that left during one still has its part in it."""
        self.listeners &= self._rows.keys()
        self.notifiers &= self._rows.keys()

    def roles(self) -> dict[int, Role]:
        """A session that does both is a listener, so that signals sent to it count as notifications."""
        return {**dict.fromkeys(self.notifiers, "notifier"), **dict.fromkeys(self.listeners, "listener")}

    def stuck(self, at_least: float) -> list[StuckSession]:
        """Sessions that have been unable to read the queue for so many seconds, as of the last look."""
        now = time.monotonic()
        found = []
        for row in self._rows.values():
            seconds = max(row.transaction_seconds or 0, now - self._blocked_since.get(row.pid, now))
            if seconds >= at_least:
                listening = row.pid in self.listeners or None
                found.append(
                    StuckSession(pid=row.pid, state=row.state, event=row.event, seconds=seconds, listening=listening)
                )
        return sorted(found, key=lambda session: (not session.listening, -session.seconds))[:_MOST_STUCK]
