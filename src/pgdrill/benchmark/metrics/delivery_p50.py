"""The median time that a notification takes to reach a listener."""

from pgdrill.benchmark.metrics.percentiles import delivery_percentile

METRIC = delivery_percentile("delivery p50", 0.5, lambda latency: latency.p50_us)
