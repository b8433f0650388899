"""Count the statements that samples find active, by application and query id. Their text is never read."""

from collections.abc import Iterable

from pgdrill.instruments.sessions.activity import Row
from pgdrill.instruments.sessions.readings import StatementCount
from pgdrill.instruments.sessions.session import session_id
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.runs.schema import SessionId

_LONG_SECONDS = 0.02
_MAX_STATEMENTS = 20  # in one window


class StatementCounter:
    def __init__(self, mask: NameMasker) -> None:
        self._mask = mask
        self._counts: dict[tuple[SessionId, str | None, str], StatementCount] = {}

    def add(self, rows: Iterable[Row], now: float) -> None:
        """Note one sample. Parallel workers and autovacuum count too, and senders of WAL do not."""
        for row in rows:
            if row.state != "active" or row.event.startswith("Activity/"):
                continue
            who, command = session_id(row, self._mask, pid=0), (row.command or "").upper()
            new = StatementCount(who=who, query_id=row.query_id, command=command)
            count = self._counts.setdefault((who, row.query_id, command), new)
            count.samples += 1
            if row.event == "CPU":
                count.running += 1
                count.running_long += int(now - (row.statement_started or now) >= _LONG_SECONDS)

    def drain(self) -> list[StatementCount]:
        """Return the statements that were seen most since the last call."""
        counts, self._counts = self._counts.values(), {}
        return sorted(counts, key=lambda count: (-count.running, -count.samples))[:_MAX_STATEMENTS]
