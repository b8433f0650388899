"""The 99th percentile of a transaction's latency."""

from pgdrill.benchmark.metrics.percentiles import latency_percentile

METRIC = latency_percentile("latency p99", 0.99, lambda latency: latency.p99_us)
