"""Intervals and verdicts. The block is the unit: slices of one server are not independent of each other."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from pgdrill.benchmark.results import MetricVerdict, Verdict
from pgdrill.instruments.result import Estimate

SAME_WITHIN = 0.03
"""An interval that holds 1, and lies within this of it, says that two builds are the same."""

_AS_COST: dict[Verdict, MetricVerdict] = {"faster": "worse", "slower": "better", "same": "same", "unclear": "unclear"}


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
        return "same" if self.within(SAME_WITHIN, of=1) else "unclear"

    @property
    def cost_verdict(self) -> MetricVerdict:
        """For something of which less is better."""
        return _AS_COST[self.verdict]

    def within(self, fraction: float, *, of: float) -> bool:
        if self.low is None or self.high is None:
            return False
        return self.low >= of * (1 - fraction) and self.high <= of * (1 + fraction)


def estimate(values: Sequence[float]) -> Estimate:
    """The mean of something that cannot be negative."""
    if len(values) < 2:
        return Estimate(values[0] if values else None)
    mean = statistics.fmean(values)
    margin = _t(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(mean, max(0, mean - margin), mean + margin)


def stray(values: Sequence[float]) -> float | None:
    """How far one more value would fall from the mean, 19 times in 20, as a fraction of the mean."""
    if len(values) < 2:
        return None
    return _t(len(values) - 1) * statistics.stdev(values) * math.sqrt(1 + 1 / len(values)) / statistics.fmean(values)


def paired_ratio(pairs: Sequence[tuple[float, float]], comparisons: float = 1) -> Ratio:
    """The ratio of the two means, from (base, other) in each block. Drift that a block's sides share cancels out."""
    base, other = map(sum, zip(*pairs, strict=True))
    without = [(other - theirs) / (base - ours) for ours, theirs in pairs if len(pairs) > 1]
    return jackknife_ratio(other / base, without, comparisons)


def jackknife_ratio(ratio: float, without: Sequence[float], comparisons: float) -> Ratio:
    """The error is by how much the ratio's logarithm moves when each block in turn is left out."""
    if (count := len(without)) < 2:
        return Ratio(ratio)
    spread = _deviation([math.log(one) for one in without])
    return _ratio(math.log(ratio), spread * (count - 1) / math.sqrt(count), count - 1, comparisons)


def unpaired_ratio(base: Sequence[float], other: Sequence[float], comparisons: float = 1) -> Ratio:
    """Welch's interval, for blocks that did not run side by side."""
    sides = [[math.log(value) for value in side] for side in (base, other)]
    difference = statistics.fmean(sides[1]) - statistics.fmean(sides[0])
    if min(map(len, sides)) < 2:
        return Ratio(math.exp(difference))
    variances = [statistics.variance(side) / len(side) for side in sides]
    weights = sum(variance**2 / (len(side) - 1) for variance, side in zip(variances, sides, strict=True))
    return _ratio(difference, math.sqrt(sum(variances)), sum(variances) ** 2 / weights if weights else 1, comparisons)


def _deviation(values: Sequence[float]) -> float:
    """As statistics.stdev, whose exact fractions are too slow to take after every block."""
    mean = statistics.fmean(values)
    return math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1))


def _ratio(log_ratio: float, error: float, freedom: float, comparisons: float) -> Ratio:
    margin = min(_t(freedom, comparisons) * error, 20)  # two blocks and many comparisons would overflow exp()
    return Ratio(math.exp(log_ratio), math.exp(log_ratio - margin), math.exp(log_ratio + margin))


def _t(freedom: float, comparisons: float = 1) -> float:
    """Student's t for 95%, with Bonferroni's allowance: the 5% is shared among the comparisons."""
    from scipy.special import stdtrit  # half a second of CPU, which an attach would take from its server

    return float(stdtrit(freedom, 1 - 0.025 / comparisons))
