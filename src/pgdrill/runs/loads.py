"""Aggregate what pgdrill measures itself: the loads of several turns, and histograms of durations."""

from collections.abc import Iterable, Sequence

import numpy as np
import numpy.typing as npt
from msgspec.structs import replace

from pgdrill.runs.schema import Histogram, Load


def sum_loads(loads: Sequence[Load]) -> Load:
    """Sum the loads' time, counts and CPU time. The other fields are those of the first load."""
    if len(loads) == 1:
        return loads[0]
    transactions = _total(load.transactions for load in loads)
    return replace(
        loads[0],
        seconds=sum(load.seconds for load in loads),
        transactions=None if transactions is None else round(transactions),
        failed_transactions=sum(load.failed_transactions for load in loads),
        notifications=_total(load.notifications for load in loads),
        cpu_seconds=_total(load.cpu_seconds for load in loads),
        client_cpu_seconds=_total(load.client_cpu_seconds for load in loads),
    )


def _total(numbers: Iterable[float | None]) -> float | None:
    parts = list(numbers)
    return None if None in parts else sum(part or 0 for part in parts)


def total_transactions(loads: Iterable[Load]) -> int | None:
    """Return None if there were none, or if any load's number is unknown."""
    return round(_total(load.transactions for load in loads) or 0) or None


def histogram(microseconds: Sequence[float] | npt.NDArray[np.float64]) -> Histogram:
    """Count the durations in buckets of three significant digits, and no finer than a microsecond."""
    whole = np.maximum(0, microseconds).astype(np.int64)
    widths = 10 ** np.searchsorted(10 ** np.arange(3, 18), whole, side="right")
    lows, first, counts = np.unique(whole // widths * widths, return_index=True, return_counts=True)
    buckets = zip(lows.tolist(), (lows + widths[first]).tolist(), counts.tolist(), strict=True)
    return Histogram(list(buckets), float(np.sum(microseconds)))
