"""Percentiles of the time that a notification takes to reach a listener."""

from collections.abc import Callable

import numpy as np

from pgdrill.benchmark.delivery import latency_histograms
from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.metrics.base import Metric, Row, Series
from pgdrill.instruments.spread import Spread

_MIN_RECEIPTS_FOR_TAIL = 200


def delivery_percentile(title: str, fraction: float, read: Callable[[Spread], float | None]) -> Metric:
    return Metric(
        title,
        series=lambda evidence: _series(evidence, fraction),
        value=lambda result: read(result.delivery.latency) if result.delivery.latency else None,
    )


def _series(evidence: BenchmarkEvidence, fraction: float) -> Series:
    by_block = {}  # arrays with the columns low, high and count
    for number, block in evidence.blocks.items():
        if buckets := [bucket for histogram in latency_histograms(block.slices) for bucket in histogram.buckets]:
            by_block[number] = np.array(buckets, float)
    if not by_block:
        return Series({}, float)
    pooled = np.concatenate(list(by_block.values()))
    lows, first = np.unique(pooled[:, 0], return_index=True)
    widths = pooled[first, 1] - lows
    rows = {
        number: np.bincount(np.searchsorted(lows, buckets[:, 0]), buckets[:, 2], len(lows)).astype(float)
        for number, buckets in by_block.items()
    }

    def percentile(counts: Row) -> float:
        """Interpolate within the bucket. Otherwise, leaving a block out might not move the percentile at all."""
        running = np.cumsum(counts)
        index = np.searchsorted(running, fraction * running[-1])
        return float(lows[index] + widths[index] * (1 - (running[index] - fraction * running[-1]) / counts[index]))

    return Series(rows if fraction == 0.5 or pooled[:, 2].sum() >= _MIN_RECEIPTS_FOR_TAIL else {}, percentile)
