"""Everything that a run holds about one cell."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from pgdrill.instruments.host.busy import is_busy
from pgdrill.live.evidence.view import Observed, observe
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import BuildInfo, Capture, Cell, Conditions, Load, Reading, Signals, Slices, SyscallCheck

AnyReading = TypeVar("AnyReading", bound=Reading)

_FEWEST_QUIET_BLOCKS = 2


@dataclass(frozen=True)
class Evidence:
    run: Run
    cell: Cell
    blocks: dict[int, Slices]
    """Those in which the host was busy are left out, unless `--allow-busy` was given or too few others remain."""
    captures: list[Capture]
    busy_blocks: dict[int, Slices]
    """Those in which the host was busy."""

    @classmethod
    def of(cls, run: Run, cell: Cell) -> "Evidence":
        blocks = run.blocks(cell)
        busy = {number: block for number, block in blocks.items() if is_busy(block.usage)}
        quiet = {number: block for number, block in blocks.items() if number not in busy}
        if not run.manifest.allow_busy and len(quiet) >= max(_FEWEST_QUIET_BLOCKS, len(busy)):
            blocks = quiet
        return cls(run, cell, blocks, run.captures(cell), busy)

    @property
    def rests_on_busy_blocks(self) -> bool:
        return not self.busy_blocks.keys().isdisjoint(self.blocks)

    @cached_property
    def live(self) -> Observed | None:
        return observe(self.run)

    @property
    def build(self) -> BuildInfo:
        return self.run.build(self.cell)

    @property
    def slices(self) -> list[Load]:
        """The untraced ones."""
        return [load for block in self.blocks.values() for load in block.slices]

    @property
    def billed(self) -> list[Capture]:
        """All but the window that checks pgdrill against bcc, which is too brief and too disturbed."""
        return [one for one in self.captures if not any(isinstance(reading, SyscallCheck) for reading in one.readings)]

    @property
    def traced(self) -> list[Load]:
        return [capture.load for capture in self.captures if capture.load]

    @property
    def untraced(self) -> list[Load]:
        """The timing pass. Without one, the turns between traced windows."""
        timing = [capture.load for capture in self.captures if capture.load and capture.pass_name == "timing"]
        between = {one.block: one.overhead.untraced for one in self.captures if one.overhead}
        return self.slices or timing or list(between.values())

    @property
    def conditions(self) -> Conditions | None:
        """None for a live server."""
        found = [*(block.conditions for block in self.blocks.values()), *(one.conditions for one in self.captures)]
        known = [one for one in found if one] or [Conditions()] * (self.run.manifest.kind == "collect")
        return max(known, key=lambda one: (one.method == "restarted", one.long_turns), default=None)

    @property
    def loads(self) -> list[Load]:
        """The least disturbed that there are."""
        return self.slices or self.traced

    @property
    def handoffs_seen(self) -> bool:
        return all(signals.handoffs_seen for signals, _ in self.readings(Signals))

    @property
    def block_tps(self) -> dict[int, float]:
        return {number: rate for number, block in self.blocks.items() if (rate := tps(block.slices))}

    def readings(self, kind: type[AnyReading]) -> list[tuple[AnyReading, Load]]:
        """Each with the load of its own window, which is the only thing that it may be divided by."""
        return [
            (reading, capture.load)
            for capture in (self.captures if kind is SyscallCheck else self.billed)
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
