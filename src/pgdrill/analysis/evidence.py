"""Everything that a run holds about one cell."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, Load, Reading, Slices

AnyReading = TypeVar("AnyReading", bound=Reading)


@dataclass(frozen=True)
class Evidence:
    run: Run
    cell: Cell
    blocks: dict[int, Slices]
    captures: list[Capture]

    @classmethod
    def of(cls, run: Run, cell: Cell) -> "Evidence":
        return cls(run, cell, run.blocks(cell), run.captures(cell))

    @property
    def slices(self) -> list[Load]:
        """The untraced ones."""
        return [load for block in self.blocks.values() for load in block.slices]

    @property
    def traced(self) -> list[Load]:
        return [capture.load for capture in self.captures if capture.load]

    @property
    def loads(self) -> list[Load]:
        """The least disturbed that there are."""
        return self.slices or self.traced

    @property
    def block_tps(self) -> dict[int, float]:
        return {number: rate for number, block in self.blocks.items() if (rate := tps(block.slices))}

    def readings(self, kind: type[AnyReading]) -> list[tuple[AnyReading, Load]]:
        """Each with the load of its own window, which is the only thing that it may be divided by."""
        return [
            (reading, capture.load)
            for capture in self.captures
            for reading in capture.readings
            if capture.load and isinstance(reading, kind)
        ]


def tps(loads: Sequence[Load]) -> float | None:
    return quotient((load.transactions, load.seconds) for load in loads)


def quotient(pairs: Iterable[tuple[float | None, float | None]]) -> float | None:
    """The sum of the first over the sum of the second, of the pairs in which both are known."""
    known = [(top, bottom) for top, bottom in pairs if top is not None and bottom is not None]
    bottom = sum(bottom for _, bottom in known)
    return sum(top for top, _ in known) / bottom if bottom > 0 else None
