"""Percentiles of the time that a notification takes to reach a listener."""

import numpy as np

from pgdrill.benchmark.delivery import latency_of
from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.metrics.series import Row, Series

_MIN_RECEIPTS_FOR_TAIL = 200


def delivery_percentile(evidence: BenchmarkEvidence, share: float) -> Series:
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

    def of(counts: Row) -> float:
        running = np.cumsum(counts)
        at = np.searchsorted(running, share * running[-1])
        return float(lows[at] + widths[at] * (1 - (running[at] - share * running[-1]) / counts[at]))

    enough = share == 0.5 or everything[:, 2].sum() >= _MIN_RECEIPTS_FOR_TAIL
    return Series(rows if enough else {}, of)
