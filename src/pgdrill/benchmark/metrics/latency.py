"""The mean latency of a transaction."""

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.metrics.base import Metric, Series, quotient_series
from pgdrill.benchmark.results import BenchmarkResult


def _series(evidence: BenchmarkEvidence) -> Series:
    pairs = {}
    for number, block in evidence.blocks.items():
        timed = [(load.latency_ms, load.transactions) for load in block.slices if load.latency_ms and load.transactions]
        pairs[number] = (sum(mean * count for mean, count in timed), sum(count for _, count in timed))
    return quotient_series(pairs)


def _microseconds(result: BenchmarkResult) -> float | None:
    return None if result.latency_ms is None else 1000 * result.latency_ms


METRIC = Metric("latency", _series, _microseconds, mirrors_tps=True)
