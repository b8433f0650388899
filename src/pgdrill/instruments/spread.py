"""Sum up histograms."""

import bisect
import itertools
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from pgdrill.runs.schema import Histogram


class Spread(Struct, kw_only=True):
    """A histogram in brief. A percentile is the upper edge of its bucket."""

    count: int
    mean_us: float | None = None
    p50_us: float | None = None
    p99_us: float | None = None
    max_us: float | None = None
    buckets: list[tuple[float, float, int]] = []


def spread(histograms: Sequence[Histogram]) -> Spread | None:
    """Merge histograms, or return None if there are none. Empty ones give a count of 0, and no durations."""
    if not histograms:
        return None
    counts: Counter[tuple[float, float]] = Counter()
    for low, high, count in (bucket for histogram in histograms for bucket in histogram.buckets):
        counts[low, high] += count
    buckets = [(low, high, count) for (low, high), count in sorted(counts.items()) if count]
    if not buckets:
        return Spread(count=0)
    total = sum(count for _, _, count in buckets)
    p50, p99, longest = (percentile(buckets, fraction) for fraction in (0.5, 0.99, 1))
    sums = [histogram.total_us for histogram in histograms if histogram.total_us is not None]
    mean = sum(sums) / total if len(sums) == len(histograms) else None
    return Spread(count=total, mean_us=mean, p50_us=p50, p99_us=p99, max_us=longest, buckets=buckets)


def percentile(buckets: Sequence[tuple[float, float, int]], fraction: float) -> float:
    """Return the upper edge of the bucket in which this fraction of the counts is reached. Buckets are in order."""
    running = list(itertools.accumulate(count for _, _, count in buckets))
    return buckets[bisect.bisect_left(running, fraction * running[-1])][1]
