"""How long a cell's transactions took: the percentiles, and the longest."""

import statistics

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.results import TransactionLatency
from pgdrill.instruments.spread import percentile, spread

_MIN_BEYOND_PERCENTILE = 2  # With fewer durations beyond it, a percentile is just the longest.


def transaction_latency(evidence: BenchmarkEvidence) -> TransactionLatency | None:
    pooled = spread([block.transaction_times.latency for block in evidence.blocks.values() if block.transaction_times])
    longest = list(longest_by_block(evidence).values())
    if not (pooled and pooled.count and longest):
        return None
    p50, p99, p999 = (
        min(percentile(pooled.buckets, fraction), max(longest)) if supports_percentile(pooled.count, fraction) else None
        for fraction in (0.5, 0.99, 0.999)
    )
    return TransactionLatency(pooled.count, p50, p99, p999, max(longest), statistics.geometric_mean(longest))


def longest_by_block(evidence: BenchmarkEvidence) -> dict[int, float]:
    times = {number: block.transaction_times for number, block in evidence.blocks.items()}
    return {number: block.longest_us for number, block in times.items() if block and block.longest_us > 0}


def supports_percentile(count: float, fraction: float) -> bool:
    return count >= round(_MIN_BEYOND_PERCENTILE / (1 - fraction))
