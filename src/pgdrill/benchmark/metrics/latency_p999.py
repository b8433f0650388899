"""The 99.9th percentile of a transaction's latency."""

from pgdrill.benchmark.metrics.percentiles import latency_percentile

METRIC = latency_percentile("latency p99.9", 0.999, lambda latency: latency.p999_us)
