"""Count the statements that samples find, by application."""

from collections import Counter
from typing import NamedTuple

from pgdrill.instruments.sessions.activity import Row, Shape
from pgdrill.instruments.sessions.readings import StatementCount
from pgdrill.runs.schema import SessionId

_LONG_SECONDS = 0.02
_MAX_STATEMENTS, _MAX_SHAPES = 20, 500  # in one window


class SampledShape(NamedTuple):
    """A statement without its literals. Only `who` is hashed under --redact."""

    who: SessionId  # with pid 0
    database: str
    shape: Shape


class StatementCounter:
    def __init__(self) -> None:
        self._counts: dict[tuple[SessionId, str | None, str], StatementCount] = {}
        self._shapes: Counter[SampledShape] = Counter()

    def add_active(self, row: Row, who: SessionId, now: float) -> None:
        """Note an active statement. Parallel workers and autovacuum count too, and senders of WAL do not."""
        if row.event.startswith("Activity/"):
            return
        command = (row.command or "").upper()
        new = StatementCount(who=who, query_id=row.query_id, command=command)
        count = self._counts.setdefault((who, row.query_id, command), new)
        count.samples += 1
        if row.event == "CPU":
            count.running += 1
            count.running_long += int(now - (row.statement_started or now) >= _LONG_SECONDS)

    def add_shape(self, sampled: SampledShape) -> None:
        if sampled in self._shapes or len(self._shapes) < _MAX_SHAPES:
            self._shapes[sampled] += 1

    def drain_active(self) -> list[StatementCount]:
        """Return the statements that were active most since the last call."""
        counts, self._counts = self._counts.values(), {}
        return sorted(counts, key=lambda count: (-count.running, -count.samples))[:_MAX_STATEMENTS]

    def drain_shapes(self) -> Counter[SampledShape]:
        shapes, self._shapes = self._shapes, Counter()
        return shapes
