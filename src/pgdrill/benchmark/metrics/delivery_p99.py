"""The 99th percentile of the time that a notification takes to reach a listener."""

from pgdrill.benchmark.metrics.base import Metric
from pgdrill.benchmark.metrics.percentiles import delivery_percentile

METRIC = Metric(
    "delivery p99",
    series=lambda evidence: delivery_percentile(evidence, 0.99),
    value=lambda result: result.delivery.latency.p99_us if result.delivery.latency else None,
)
