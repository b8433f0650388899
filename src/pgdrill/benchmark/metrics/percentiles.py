"""Metrics that are a percentile of durations."""

from collections.abc import Callable, Sequence

import numpy as np

from pgdrill.benchmark.delivery import latency_histograms
from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.metrics.base import Metric, Row, Series
from pgdrill.benchmark.results import TransactionLatency
from pgdrill.benchmark.transaction_latency import supports_percentile
from pgdrill.instruments.spread import Spread
from pgdrill.runs.schema import Histogram, Slices


def delivery_percentile(title: str, fraction: float, read: Callable[[Spread], float | None]) -> Metric:
    return Metric(
        title,
        series=lambda evidence: _series(evidence, fraction, lambda block: latency_histograms(block.slices)),
        value=lambda result: read(result.delivery.latency) if result.delivery.latency else None,
    )


def latency_percentile(title: str, fraction: float, read: Callable[[TransactionLatency], float | None]) -> Metric:
    return Metric(
        title,
        series=lambda evidence: _series(evidence, fraction, _transaction_histograms),
        value=lambda result: read(result.transaction_latency) if result.transaction_latency else None,
    )


def _transaction_histograms(block: Slices) -> list[Histogram]:
    return [block.transaction_times.latency] if block.transaction_times else []


def _series(
    evidence: BenchmarkEvidence, fraction: float, histograms: Callable[[Slices], Sequence[Histogram]]
) -> Series:
    by_block = {}  # arrays with the columns low, high and count
    for number, block in evidence.blocks.items():
        if buckets := [bucket for histogram in histograms(block) for bucket in histogram.buckets]:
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

    is_tail = fraction > 0.5
    has_enough = not is_tail or supports_percentile(pooled[:, 2].sum(), fraction)
    return Series(rows if has_enough else {}, percentile, is_tail=is_tail)
