"""Histograms of durations that pgdrill measures itself."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from pgdrill.runs.schema import Histogram


def histogram(microseconds: Sequence[float] | npt.NDArray[np.float64]) -> Histogram:
    """Count the durations in buckets of three significant digits, and no finer than a microsecond."""
    whole = np.maximum(0, microseconds).astype(np.int64)
    widths = 10 ** np.searchsorted(10 ** np.arange(3, 18), whole, side="right")
    lows, first, counts = np.unique(whole // widths * widths, return_index=True, return_counts=True)
    buckets = zip(lows.tolist(), (lows + widths[first]).tolist(), counts.tolist(), strict=True)
    return Histogram(list(buckets), float(np.sum(microseconds)))
