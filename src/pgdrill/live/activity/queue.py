"""How full the notification queue is, and where it is heading. The fields are the keys of `live.queue` in the JSON."""

import math
import statistics
from dataclasses import dataclass
from typing import Literal

from pgdrill.live.activity.timeline import Series
from pgdrill.tables import number

_MIN_TREND_SAMPLES, _MIN_HELD_SAMPLES = 6, 3
_FLICKER = 16 * 2**-20  # A healthy queue flickers between none and a few pages, of about a million.

Trend = Literal["rising", "held back", "not rising", "unclear"]


@dataclass(frozen=True)
class Queue:
    first: float  # the fraction in use, like `last` and `peak`
    last: float
    peak: float
    seconds: float
    growth: float | None  # in fractions of the queue a second, since `rising_since`; None unless it clearly rose
    held_back: bool  # it neither emptied nor shrank of late, so some listener is not reading
    rising_since: float | None  # Unix time
    trend: Trend

    @property
    def seconds_to_full(self) -> float:
        return (1 - self.last) / self.growth if self.growth else math.inf


def find_queue(points: Series, *, is_held: bool) -> Queue:
    """`is_held` says that a listener is known to be stuck, so that fewer samples prove a trend."""
    usage = [value for _, value in points]
    # A queue that was quiet for most of the time is judged from where it last was at its lowest.
    since_lowest = points[len(usage) - 1 - usage[::-1].index(min(usage)) :]
    rise = next((part for part in (since_lowest, points) if _rises(part, is_held=is_held)), None)
    growth = (rise[-1][1] - rise[0][1]) / (rise[-1][0] - rise[0][0]) if rise else None
    judged = [value for _, value in rise or points]
    later_half = judged[len(judged) // 2 :]
    is_enough = len(judged) >= (_MIN_HELD_SAMPLES if is_held else _MIN_TREND_SAMPLES)
    held_back = is_enough and later_half[0] > 0 and later_half == sorted(later_half)
    trend: Trend = "unclear" if usage[-1] > usage[0] + _FLICKER or len(usage) < 2 else "not rising"
    if growth or held_back:
        trend = "rising" if growth else "held back"
    seconds = points[-1][0] - points[0][0]
    return Queue(usage[0], usage[-1], max(usage), seconds, growth, held_back, rise[0][0] if rise else None, trend)


def _rises(points: Series, *, is_held: bool) -> bool:
    """A slope alone would often be the flicker of a healthy queue."""
    usage = [value for _, value in points]
    if points[-1][0] <= points[0][0] or usage[-1] <= statistics.median(usage):
        return False
    if len(usage) < _MIN_TREND_SAMPLES:
        return is_held and len(usage) >= _MIN_HELD_SAMPLES and usage == sorted(usage)
    third = len(usage) // 3
    return min(usage[-third:]) > max(usage[:third])


def queue_percent(usage: float) -> str:
    return f"{number(100 * usage)}%"
