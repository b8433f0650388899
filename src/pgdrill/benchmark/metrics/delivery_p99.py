"""The 99th percentile of the time that a notification takes to reach a listener."""

from pgdrill.benchmark.metrics.percentiles import delivery_percentile

METRIC = delivery_percentile("delivery p99", 0.99, lambda latency: latency.p99_us)
