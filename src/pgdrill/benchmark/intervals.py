"""Intervals and verdicts. The block is the unit: slices of one server are not independent of each other."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from pgdrill.benchmark.results import Verdict
from pgdrill.instruments.result import Estimate

_SAME_WITHIN = 0.03  # Two builds are the same if their interval holds 1, and lies within this of it.


class Ratio(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None

    @property
    def verdict(self) -> Verdict:
        if self.low is None or self.high is None:
            return "unclear"
        if self.low > 1:
            return "faster"
        if self.high < 1:
            return "slower"
        return "same" if self.within(_SAME_WITHIN, of=1) else "unclear"

    def within(self, fraction: float, *, of: float) -> bool:
        if self.low is None or self.high is None:
            return False
        return self.low >= of * (1 - fraction) and self.high <= of * (1 + fraction)

    def widened_to(self, other: "Ratio") -> "Ratio":
        """Return this ratio, with an interval that also holds the other's."""
        if self.low is None or self.high is None or other.low is None or other.high is None:
            return Ratio(self.value)
        return Ratio(self.value, min(self.low, other.low), max(self.high, other.high))


def estimate(values: Sequence[float]) -> Estimate:
    """Return the mean of a quantity that cannot be negative, with its 95% interval."""
    if len(values) < 2:
        return Estimate(values[0] if values else None)
    mean = statistics.fmean(values)
    margin = _t(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(mean, max(0, mean - margin), mean + margin)


def prediction_margin(values: Sequence[float]) -> float | None:
    """Return how far one more value would fall from the mean, 19 times in 20, as a fraction of the mean."""
    if len(values) < 2:
        return None
    return _t(len(values) - 1) * statistics.stdev(values) * math.sqrt(1 + 1 / len(values)) / statistics.fmean(values)


def paired_ratio(pairs: Sequence[tuple[float, float]], comparisons: float = 1) -> Ratio:
    """Return the ratio of the means, from (base, other) in each block. Drift that a block's sides share cancels out."""
    base_sum, other_sum = map(sum, zip(*pairs, strict=True))
    leave_one_out = [(other_sum - other) / (base_sum - base) for base, other in pairs if len(pairs) > 1]
    return jackknife_ratio(other_sum / base_sum, leave_one_out, comparisons)


def jackknife_ratio(ratio: float, leave_one_out: Sequence[float], comparisons: float) -> Ratio:
    """Give a ratio its interval, from how far its logarithm moves when each block in turn is left out."""
    if (count := len(leave_one_out)) < 2:
        return Ratio(ratio)
    logs = [math.log(value) for value in leave_one_out]
    mean = statistics.fmean(logs)
    # statistics.stdev computes with exact fractions, which is too slow to do after every block.
    deviation = math.sqrt(math.fsum((value - mean) ** 2 for value in logs) / (count - 1))
    return _ratio(math.log(ratio), deviation * (count - 1) / math.sqrt(count), count - 1, comparisons)


def mean_ratio(ratios: Sequence[float], comparisons: float) -> Ratio:
    """Return the geometric mean of each block's own ratio, with Student's interval."""
    logs = [math.log(ratio) for ratio in ratios]
    if len(logs) < 2:
        return Ratio(ratios[0])
    return _ratio(statistics.fmean(logs), statistics.stdev(logs) / math.sqrt(len(logs)), len(logs) - 1, comparisons)


def unpaired_ratio(base: Sequence[float], other: Sequence[float], comparisons: float = 1) -> Ratio:
    """Return the ratio with Welch's interval, for blocks that did not run side by side."""
    sides = [[math.log(value) for value in side] for side in (base, other)]
    difference = statistics.fmean(sides[1]) - statistics.fmean(sides[0])
    if min(map(len, sides)) < 2:
        return Ratio(math.exp(difference))
    variances = [statistics.variance(side) / len(side) for side in sides]
    weights = sum(variance**2 / (len(side) - 1) for variance, side in zip(variances, sides, strict=True))
    return _ratio(difference, math.sqrt(sum(variances)), sum(variances) ** 2 / weights if weights else 1, comparisons)


def _ratio(log_ratio: float, error: float, freedom: float, comparisons: float) -> Ratio:
    margin = min(_t(freedom, comparisons) * error, 20)  # two blocks and many comparisons would overflow exp()
    return Ratio(math.exp(log_ratio), math.exp(log_ratio - margin), math.exp(log_ratio + margin))


def _t(freedom: float, comparisons: float = 1) -> float:
    """Return Student's t for 95%, with Bonferroni's correction: the 5% is shared among the comparisons."""
    from scipy.special import stdtrit  # half a second of CPU, which an attach would take from its server

    return float(stdtrit(freedom, 1 - 0.025 / comparisons))
