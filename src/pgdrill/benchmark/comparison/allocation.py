"""Share a run's blocks among its workloads. Those that are decided early leave their blocks to the others.

To stop as soon as an interval first excludes 1 would find differences that are not there. So a difference counts as
decided only under a much stricter interval, and until then is measured further.
tests/benchmark/comparison/test_allocation.py simulates the error rate.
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
_TIGHT_MARGIN, _TIGHT_SHARE = 0.03, 0.2  # of the ratio, and of the difference that it shows
_STALL_RATIO = 10  # A longest transaction of this many times the baseline's has to be decided too, whatever the metric.
_DIFFERENT = ("faster", "slower")
_STRICTER = 20  # A decided difference would stand among this many times as many comparisons.


@dataclass(frozen=True)
class Standing:
    """How far one workload has come."""

    blocks: int
    block_seconds: float  # of load, in one of its blocks
    open_width: float  # of its widest interval that is undecided, as the logarithm of high over low; else 0
    is_precise: bool  # whether all of its intervals are decided, and tight
    is_unconfirmed: bool = False  # whether it shows a difference that is not decided yet


def standing(run: Run, workload: Workload, blocks: Sequence[Block], metric: str) -> Standing:
    seconds = sum(load.seconds for block in blocks for side in block.sides for load in side.slices)
    usual, strict = (_ratios(run, analyses, workload, metric) for analyses in (1, _STRICTER))
    undecided = [
        ratio
        for ratio, strict_ratio in zip(usual, strict, strict=True)
        if ratio.verdict != "same" and strict_ratio.verdict not in _DIFFERENT
    ]
    longest = _ratios(run, _STRICTER, workload, "latency_max")
    stalls = [ratio for ratio in longest if ratio.value > _STALL_RATIO and ratio.verdict not in _DIFFERENT]
    undecided += stalls
    return Standing(
        blocks=len(blocks),
        block_seconds=seconds / len(blocks),
        open_width=max(
            (math.log(ratio.high / ratio.low) for ratio in undecided if ratio.low and ratio.high), default=0
        ),
        is_precise=bool(usual) and not undecided and all(map(_is_tight, usual)),
        is_unconfirmed=bool(stalls) or any(ratio.verdict in _DIFFERENT for ratio in undecided),
    )


def next_workload(standings: Sequence[Standing], share: int, *, may_end_early: bool) -> int | None:
    """Return the index of the workload that takes the next block, or None once `share` blocks each are spent.

    An unconfirmed difference comes first, and then the widest undecided interval. If none is undecided, each workload
    gets the rest of its share, unless it is precise already and the run `may_end_early`.
    """
    seconds_left = sum((share - workload.blocks) * workload.block_seconds for workload in standings)
    undecided, below_share = [], []
    for index, workload in enumerate(standings):
        if workload.block_seconds / 2 >= seconds_left:
            continue
        if workload.open_width and workload.blocks < _MAX_SHARES * share:
            undecided.append(index)
        elif workload.blocks < share and not (may_end_early and workload.is_precise):
            below_share.append(index)
    if undecided:
        return max(undecided, key=lambda index: (standings[index].is_unconfirmed, standings[index].open_width))
    return min(below_share, key=lambda index: standings[index].blocks, default=None)


def _is_tight(ratio: Ratio) -> bool:
    return ratio.within(max(_TIGHT_MARGIN, _TIGHT_SHARE * abs(math.log(ratio.value))), of=ratio.value)


def _ratios(run: Run, interim_analyses: int, workload: Workload, metric: str) -> list[Ratio]:
    comparisons = compare_builds(run, interim_analyses, only=(workload.scenario.name, workload.params), metric=metric)
    return [ratio for comparison in comparisons for ratio in judged_ratios(comparison, metric).values() if ratio]
