"""Transactions a second. Each block counts the same."""

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.metrics.base import Metric
from pgdrill.benchmark.metrics.series import Series, quotient_series


def _series(evidence: BenchmarkEvidence) -> Series:
    return quotient_series({number: (rate, 1) for number, rate in evidence.block_tps.items()})


METRIC = Metric("tps", _series, value=lambda result: result.tps.mean, unit="")
