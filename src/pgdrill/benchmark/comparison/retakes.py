"""Decide whether a point's timing stands, or has to be taken again."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pgdrill.benchmark.loads.turns import Turn, Turns
from pgdrill.instruments.host.busy import MOST_TAKEN, describe_usage, is_busy
from pgdrill.instruments.host.meter import UsageMeter
from pgdrill.runs.names import workload_label
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Block, HostUsage
from pgdrill.system.progress import say, warn

_MOST_RETAKES = 2
_WAIT_SECONDS = 10
_SAMPLE_SECONDS = 0.5


class Retake(Exception):
    """The point has to be measured again, on the same servers."""


@dataclass
class RetakePolicy:
    """What a run has learnt from the measurements that it threw away."""

    allow_busy: bool
    long_turns: dict[str, str]
    """Why a point needs long turns, by the point's label."""
    _busy_in_a_row: int = 0

    @classmethod
    def of(cls, run: Run) -> Self:
        """A run that is resumed knows already which points need long turns."""
        sides = (side for block in run.measurements.values() if isinstance(block, Block) for side in block.sides)
        reasons = {
            workload_label(side.cell.scenario, side.cell.params): side.conditions.reason
            for side in sides
            if side.conditions.long_turns
        }
        return cls(run.manifest.allow_busy, reasons)

    def check(self, point: str, timed: Mapping[Turns, Sequence[Turn]], usage: HostUsage | None) -> None:
        """Raises Retake unless these turns stand. `usage` is the host's during them."""
        if usage and is_busy(usage) and not self.allow_busy:
            self._retake_unless_it_stays_busy(usage)
            return
        self._busy_in_a_row = 0
        if point in self.long_turns:
            return
        steal = usage.steal / max(usage.seconds, usage.busy + usage.steal) if usage else 0
        for load, turns in timed.items():
            if reason := load.pause_distortion(turns, steal):
                self.long_turns[point] = reason
                say(f"{point} is measured again in long turns, because {reason}.")
                raise Retake

    def _retake_unless_it_stays_busy(self, usage: HostUsage) -> None:
        """A block that is kept records the host's usage, and the analysis leaves it out by that."""
        self._busy_in_a_row += 1
        if self._busy_in_a_row <= _MOST_RETAKES:
            say(f"The host is busy: {describe_usage(usage)}. This block is taken again.")
            _wait_for_quiet()
            raise Retake
        if self._busy_in_a_row == _MOST_RETAKES + 1:
            warn(f"the host stays busy: {describe_usage(usage)}. No verdict will rest on the blocks taken meanwhile")


def _wait_for_quiet() -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        meter = UsageMeter()
        time.sleep(_SAMPLE_SECONDS)
        usage = meter.read()
        if not usage or usage.other_programs <= MOST_TAKEN * usage.capacity:
            return
