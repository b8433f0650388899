"""The median time that a notification takes to reach a listener."""

from pgdrill.benchmark.metrics.base import Metric
from pgdrill.benchmark.metrics.percentiles import delivery_percentile

METRIC = Metric(
    "delivery p50",
    series=lambda evidence: delivery_percentile(evidence, 0.5),
    value=lambda result: result.delivery.latency.p50_us if result.delivery.latency else None,
)
