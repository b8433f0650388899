"""The server's CPU time for one NOTIFY, or for one transaction where none was sent."""

from pgdrill.benchmark.metrics.base import Metric, quotient_series

METRIC = Metric(
    "CPU time",
    series=lambda evidence: quotient_series(evidence.block_cpu(), evidence.unit),
    value=lambda result: result.unit_costs.cpu_us,
)
