"""Histograms of durations that pgdrill measures itself."""

import math
from collections import Counter
from collections.abc import Sequence

from pgdrill.runs.schema import Histogram


def histogram(microseconds: Sequence[float]) -> Histogram:
    """Buckets of three significant digits, and no finer than a microsecond."""
    counts: Counter[tuple[float, float]] = Counter()
    for value, count in Counter(max(0, int(value)) for value in microseconds).items():
        width = 10 ** max(0, len(str(value)) - 3)
        low = value // width * width
        counts[low, low + width] += count
    return Histogram([(*edges, count) for edges, count in sorted(counts.items())], math.fsum(microseconds))
