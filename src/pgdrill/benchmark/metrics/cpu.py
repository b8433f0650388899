"""The server's CPU time for one NOTIFY, or for one transaction where none was sent."""

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.metrics.base import Metric
from pgdrill.benchmark.metrics.series import Series, quotient_series


def _series(evidence: BenchmarkEvidence) -> Series:
    return quotient_series(evidence.block_cpu(), evidence.unit)


METRIC = Metric("CPU time", _series, value=lambda result: result.unit_costs.cpu_us)
