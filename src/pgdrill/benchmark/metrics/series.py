"""The quantities on which builds get a verdict.

Each is a function of sums over blocks. So its value for the run, and its value with any one block left out, come from
the same rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from pgdrill.benchmark.evidence.cpu_time import block_cpu, unit_of
from pgdrill.benchmark.evidence.delivery import latency_of
from pgdrill.benchmark.intervals import Ratio, jackknife_ratio, unpaired_ratio
from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Metric

_Row = npt.NDArray[np.float64]

_FEWEST_FOR_P99 = 200  # receipts


@dataclass(frozen=True)
class Series:
    """One metric of one cell."""

    rows: dict[int, _Row]
    """By block."""
    of: Callable[[_Row], float]

    def each(self) -> list[float]:
        return [self.of(row) for row in self.rows.values()]


def series(evidence: Evidence, metric: Metric) -> Series:
    if metric in ("delivery_p50", "delivery_p99"):
        return _percentile(evidence, 0.5 if metric == "delivery_p50" else 0.99)
    pairs: dict[int, tuple[float, float]]
    if metric == "tps":
        pairs = {number: (rate, 1) for number, rate in evidence.block_tps.items()}
    elif metric == "cpu":
        pairs = block_cpu(evidence, unit_of(evidence))
    else:
        pairs = {}
        for number, block in evidence.blocks.items():
            timed = [(one.latency_ms, one.transactions) for one in block.slices if one.latency_ms and one.transactions]
            pairs[number] = (sum(mean * count for mean, count in timed), sum(count for _, count in timed))
    rows = {number: np.array(pair, float) for number, pair in pairs.items() if min(pair) > 0}
    return Series(rows, lambda row: float(row[0] / row[1]))


def paired(base: Series, other: Series, comparisons: float) -> tuple[Ratio, int] | None:
    """With the number of blocks that both have."""
    if not (shared := [number for number in other.rows if number in base.rows]):
        return None
    ours, theirs = (np.array([side.rows[number] for number in shared]) for side in (base, other))
    sums = ours.sum(axis=0), theirs.sum(axis=0)
    rests = zip(sums[0] - ours, sums[1] - theirs, strict=True) if len(shared) > 1 else ()
    without = [other.of(its) / base.of(mine) for mine, its in rests]
    return jackknife_ratio(other.of(sums[1]) / base.of(sums[0]), without, comparisons), len(shared)


def unpaired(base: Series, other: Series, comparisons: float) -> tuple[Ratio, int] | None:
    blocks = min(len(base.rows), len(other.rows))
    return (unpaired_ratio(base.each(), other.each(), comparisons), blocks) if blocks else None


def _percentile(evidence: Evidence, share: float) -> Series:
    """It is placed within its bucket, or leaving a block out might not move it at all."""
    found = {
        number: [bucket for load in block.slices if (its := latency_of(load)) for bucket in its.buckets]
        for number, block in evidence.blocks.items()
    }
    if not (buckets := {number: np.array(its, float) for number, its in found.items() if its}):
        return Series({}, float)
    everything = np.concatenate(list(buckets.values()))
    lows, first = np.unique(everything[:, 0], return_index=True)
    widths = everything[first, 1] - lows
    rows = {
        number: np.bincount(np.searchsorted(lows, its[:, 0]), its[:, 2], len(lows)).astype(float)
        for number, its in buckets.items()
    }

    def of(counts: _Row) -> float:
        running = np.cumsum(counts)
        at = np.searchsorted(running, share * running[-1])
        return float(lows[at] + widths[at] * (1 - (running[at] - share * running[-1]) / counts[at]))

    enough = share == 0.5 or everything[:, 2].sum() >= _FEWEST_FOR_P99
    return Series(rows if enough else {}, of)
