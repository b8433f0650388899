"""Transactions a second. Each block counts the same."""

from pgdrill.benchmark.metrics.base import Metric, quotient_series

METRIC = Metric(
    "tps",
    series=lambda evidence: quotient_series({number: (tps, 1) for number, tps in evidence.block_tps.items()}),
    value=lambda result: result.tps.mean,
    unit="",
)
