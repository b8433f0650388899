"""Share a run's blocks among its workloads. Those that are decided early leave their blocks to the others.

To stop as soon as an interval first excludes 1 would find differences that are not there. So a difference counts as
decided only under a much stricter interval. tests/benchmark/comparison/test_allocation.py simulates the error rate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pgdrill.benchmark.intervals import Ratio
from pgdrill.benchmark.loads.script import Workload
from pgdrill.benchmark.verdicts.comparisons import compare_builds, judged_ratios
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Block

_MAX_SHARES = 2.5  # A workload that may never be decided takes at most this many times its share of blocks.
_STRICTER = 20  # A decided difference would stand among this many times as many comparisons.


@dataclass(frozen=True)
class Standing:
    """How far one workload has come."""

    blocks: int
    block_seconds: float  # of load, in one of its blocks
    open_width: float  # of its widest interval that is undecided, as the logarithm of high over low; else 0


def standing(run: Run, workload: Workload, blocks: Sequence[Block], metric: str) -> Standing:
    seconds = sum(load.seconds for block in blocks for side in block.sides for load in side.slices)
    usual, strict = (_ratios(run, analyses, workload, metric) for analyses in (1, _STRICTER))
    widths = [
        math.log(ratio.high / ratio.low)
        for ratio, strict_ratio in zip(usual, strict, strict=True)
        if ratio.low and ratio.high and ratio.verdict != "same" and strict_ratio.verdict not in ("faster", "slower")
    ]
    return Standing(len(blocks), seconds / len(blocks), max(widths, default=0))


def next_workload(standings: Sequence[Standing], share: int) -> int | None:
    """Return the index of the workload that takes the next block, or None once `share` blocks each are spent.

    The widest undecided interval comes first. If none is undecided, each workload gets the rest of its share.
    """
    seconds_left = sum((share - workload.blocks) * workload.block_seconds for workload in standings)
    affordable = {
        index: workload for index, workload in enumerate(standings) if workload.block_seconds / 2 < seconds_left
    }
    undecided = [
        index for index, other in affordable.items() if other.open_width and other.blocks < _MAX_SHARES * share
    ]
    if undecided:
        return max(undecided, key=lambda index: standings[index].open_width)
    below_share = [index for index, other in affordable.items() if other.blocks < share]
    return min(below_share, key=lambda index: standings[index].blocks, default=None)


def _ratios(run: Run, interim_analyses: int, workload: Workload, metric: str) -> list[Ratio]:
    comparisons = compare_builds(run, interim_analyses, only=(workload.scenario.name, workload.params), metric=metric)
    return [ratio for comparison in comparisons for ratio in judged_ratios(comparison, metric).values() if ratio]
