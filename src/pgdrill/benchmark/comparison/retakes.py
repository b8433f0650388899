"""Decide whether a point's timing stands, or has to be taken again."""

import time
from collections.abc import Mapping, Sequence

from pgdrill.benchmark.loads.turns import Turn, Turns
from pgdrill.instruments.host.busy import MAX_TAKEN_SHARE, describe_usage, is_busy
from pgdrill.instruments.host.meter import UsageMeter
from pgdrill.runs.names import workload_label
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Cell, HostUsage
from pgdrill.system.process import wait_until
from pgdrill.system.progress import say, warn

_MAX_RETAKES = 2
_WAIT_SECONDS = 10
_SAMPLE_SECONDS = 0.5


class Retake(Exception):
    """The point has to be measured again, on the same servers."""


class RetakePolicy:
    """What a run has learnt from the measurements that it threw away."""

    def __init__(self, run: Run) -> None:
        self._allow_busy, self._busy_in_a_row = run.manifest.allow_busy, 0
        self._suspected: set[str] = set()  # The points that have shown one distortion which may have been chance.
        # Why a point needs long turns, by the point's label. A run that is resumed knows some already.
        self.long_turns = {
            point_label(cell): side.conditions.reason
            for cell in run.cells()
            for side in run.blocks(cell).values()
            if side.conditions.long_turns
        }

    def check(self, point: str, timed: Mapping[Turns, Sequence[Turn]], usage: HostUsage | None) -> None:
        """Raise Retake unless these turns stand. `usage` is the host's during them."""
        if usage and is_busy(usage) and not self._allow_busy:
            cause = describe_usage(usage)
            self._busy_in_a_row += 1
            if self._busy_in_a_row <= _MAX_RETAKES:
                say(f"The host is busy: {cause}. This block is taken again.")
                wait_until(_is_quiet, _WAIT_SECONDS, 0)
                raise Retake
            if self._busy_in_a_row == _MAX_RETAKES + 1:
                warn(f"the host stays busy: {cause}. No verdict will rest on the blocks taken meanwhile")
            return  # The block records the host's usage, and the analysis leaves the block out by that.
        self._busy_in_a_row = 0
        steal = usage.steal / max(usage.seconds, usage.busy + usage.steal) if usage else 0
        if point not in self.long_turns:
            self._check_pauses(point, timed, steal)

    def _check_pauses(self, point: str, timed: Mapping[Turns, Sequence[Turn]], steal: float) -> None:
        """Turns that may be distorted never stand. One sign that may be chance costs only this block."""
        found = [distortion for load, turns in timed.items() if (distortion := load.pause_distortion(turns, steal))]
        if not found:
            return
        if len(found) == 1 and found[0].may_be_chance and point not in self._suspected:
            self._suspected.add(point)
            say(f"Pauses may have changed the pace of {point}. This block is taken again.")
        else:
            self.long_turns[point] = found[0].reason
            say(f"{point} is measured again in long turns, because {found[0].reason}.")
        raise Retake


def point_label(cell: Cell) -> str:
    return workload_label(cell.scenario, cell.params)


def _is_quiet() -> bool:
    meter = UsageMeter()
    time.sleep(_SAMPLE_SECONDS)
    usage = meter.read()
    return not usage or usage.other_programs <= MAX_TAKEN_SHARE * usage.capacity
