"""Tell a change between two profiles from their noise.

A change must be more than the chance in sampling explains, allowing for the number of things compared. Profiles that
were taken in turns, in several blocks, are also judged by how the change varied between the blocks. For others there
is only a guess: a few percent for each function, and a factor common to all of them if the machine may have drifted.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import NamedTuple

from pgdrill.profiles.profile import Profile
from pgdrill.profiles.views.view import Scale, View, function_costs

_FALSE_ALARM_RATE = 0.01  # the chance that sampling alone marks anything in a table; a default run has five
_SLACK = 1.15  # the factor by which a cost may vary by chance, where no blocks show its spread
_MIN_SAMPLES = 8  # fewer cannot make a significant change, so they do not count as a comparison
_MIN_OFF_CPU_SHARE = 0.02
_MIN_OFF_CPU_US = 1  # Where hardly anything blocks, one stray sleep is a large share of the total.
_MIN_CPU_SHARE = 0.0025  # A small function's cost can differ this much by where a server's memory happens to lie.
_MIN_BLOCKS = 2
_MIN_SAMPLES_FOR_SPREAD = 50  # in a block, on both sides together
_MAX_SPREAD = 0.25  # One erratic function must not hide the changes of all the others.
_CLEAR_DEVIATIONS = 3

Pair = tuple[float, float]  # a weight before, and after


class Change(NamedTuple):
    before: float
    after: float
    excess: float  # The part of the change that drift does not explain. 0 unless it is also beyond the noise.

    @property
    def delta(self) -> float:
        return self.after - self.before

    @property
    def significant(self) -> bool:
        return self.excess != 0

    @property
    def strength(self) -> float:
        """The size of the change, from 0 within the noise to 1 for code that is new or gone."""
        return min(abs(self.excess) / max(self.before, self.after), 1) if self.significant else 0

    @property
    def verdict(self) -> str:
        """`new`, `gone`, `more` or `less`; empty within the noise."""
        if not self.significant:
            return ""
        if self.before and self.after:
            return "more" if self.excess > 0 else "less"
        return "gone" if self.before else "new"


class Noise:
    """Decides whether the difference between two weights is more than noise."""

    def __init__(self, whole: list[View], scales: list[Scale]) -> None:
        self.notes: list[str] = []
        self._factors = [scale.factor for scale in scales]
        totals = [view.total for view in whole]
        self._larger_total = max(total * factor for total, factor in zip(totals, self._factors, strict=True))
        self._sampled = not any(view.profile.off_cpu for view in whole)
        self._sample_weights = [_sample_weight(view.profile) for view in whole]
        old, new = (view.profile for view in whole)
        in_turns = old.run is not None and old.run == new.run
        shared = sorted(old.blocks.keys() & new.blocks.keys()) if in_turns else []
        self.blocks = shared if len(shared) >= _MIN_BLOCKS else []
        self.drift = self._typical_ratio(whole) if self._sampled and not in_turns else 1.0
        self._usual_spread = 0.0
        self._slack = 1 if self.blocks else _SLACK
        if self.blocks:
            self.notes.append(f"The builds were profiled in turns. Noise is judged by {len(shared)} blocks' spread.")
        self._min_off_cpu_cost = _MIN_OFF_CPU_US if scales[0].unit.startswith("us per") else 0
        if not self._sampled:
            floor = f", unless they are under {_MIN_OFF_CPU_US} {scales[0].unit}" if self._min_off_cpu_cost else ""
            self.notes.append(
                f"Off-CPU time is not sampled, so its noise is unknown. Changes over {_MIN_OFF_CPU_SHARE:.0%} of the "
                f"total and {_SLACK - 1:.0%} of the function's own cost are marked{floor}."
            )
        else:
            self.notes += dict.fromkeys(_assumption(view) for view in whole if not view.profile.samples)
        if abs(self.drift - 1) >= 0.03:
            self.notes.append(
                f"The typical function changed by {self.drift - 1:+.0%}. The machine's drift can do that, as can an "
                "effect on all code, so a change is marked only where it goes beyond this."
            )

    def learn_usual_spread(self, functions: Iterable[Sequence[float]]) -> None:
        """Find how much a function's change varies between blocks beyond sampling, as a share of its cost.

        A few blocks can agree by luck, so no function is taken to be steadier than that. Each item is as for `change`.
        """
        variances, costs = [], []
        for weights in functions if self.blocks and self._sampled else ():
            (old, new), *blocks = zip(weights[::2], weights[1::2], strict=True)
            if sum(self._samples(old, new)) >= _MIN_SAMPLES_FOR_SPREAD * len(blocks):
                costs.append(self._mean_cost(old, new))
                beyond_sampling = self._block_variance(blocks) - len(blocks) * self._sampling_variance(old, new)
                variances.append(min(beyond_sampling / costs[-1] ** 2, _MAX_SPREAD**2))
        self._usual_spread = math.sqrt(max(0, statistics.fmean(variances, costs))) if costs else 0

    def threshold(self, pairs: Iterable[Pair]) -> float:
        """Return the standard deviations that a change needs when all these pairs are compared (Bonferroni)."""
        count = sum(sum(self._samples(*pair)) >= _MIN_SAMPLES for pair in pairs)
        return NormalDist().inv_cdf(1 - _FALSE_ALARM_RATE / 2 / max(count, 1))

    def change(self, weights: Sequence[float], threshold: float) -> Change:
        """Judge the first two weights. The same pair follows for each of `blocks`."""
        (old, new), *parts = zip(weights[::2], weights[1::2], strict=True)
        excess = self._excess(old, new, threshold, self._slack)
        if self._sampled and abs(excess) <= _MIN_CPU_SHARE * self._larger_total:
            excess = 0
        if excess and self._sampled and self.blocks and not self._blocks_agree(old, new, parts, threshold):
            excess = 0
        return Change(old * self._factors[0], new * self._factors[1], excess)

    def delta(self, old: float, new: float) -> float:
        """Return the change in cost between two weights."""
        return new * self._factors[1] - old * self._factors[0]

    def clear_delta(self, old: float, new: float) -> float:
        """Return the change in cost, or 0 if sampling may explain it. This is for one test, and not for a table."""
        return self.delta(old, new) if self._excess(old, new, _CLEAR_DEVIATIONS, slack=1) else 0

    def _excess(self, old: float, new: float, threshold: float, slack: float) -> float:
        """Return the part of a change that drift does not explain, or 0 if it is within the chance in sampling."""
        before, after = old * self._factors[0], new * self._factors[1]
        low, high = sorted((1.0, self.drift))
        if after > before * high * slack:
            excess, bound = after - before * high, high * slack
        elif after < before * low / slack:
            excess, bound = after - before * low, low / slack
        else:
            return 0
        if not self._sampled:
            return excess if abs(excess) > max(_MIN_OFF_CPU_SHARE * self._larger_total, self._min_off_cpu_cost) else 0
        return excess if self._deviations(old, new, bound) > threshold else 0

    def _blocks_agree(self, old: float, new: float, blocks: Sequence[Pair], threshold: float) -> bool:
        is_new_or_gone_in_each = not (old and new) and all(map(any, blocks))
        return is_new_or_gone_in_each or abs(self.delta(old, new)) > threshold * self._standard_error(old, new, blocks)

    def _standard_error(self, old: float, new: float, blocks: Sequence[Pair]) -> float:
        """Return a change's standard error, from its own blocks or from the usual spread, whichever is larger."""
        usual = (self._usual_spread * self._mean_cost(old, new)) ** 2 / len(blocks) + self._sampling_variance(old, new)
        return math.sqrt(max(self._block_variance(blocks) / len(blocks), usual))

    def _block_variance(self, blocks: Sequence[Pair]) -> float:
        """Return the variance of a block's change. What its two sides share, such as a slow minute, cancels out."""
        return statistics.variance(self.delta(old, new) for old, new in blocks)

    def _sampling_variance(self, old: float, new: float) -> float:
        sides = zip((old, new), self._sample_weights, self._factors, strict=True)
        return sum(weight * sample_weight * factor**2 for weight, sample_weight, factor in sides)

    def _mean_cost(self, old: float, new: float) -> float:
        return (old * self._factors[0] + new * self._factors[1]) / 2

    def _samples(self, old: float, new: float) -> Pair:
        return old / self._sample_weights[0], new / self._sample_weights[1]

    def _deviations(self, old: float, new: float, ratio: float) -> float:
        """Return how far the split of samples is from a cost ratio of `ratio`, in standard deviations (G-test)."""
        counts = self._samples(old, new)
        odds = ratio * self._sample_weights[0] * self._factors[0] / (self._sample_weights[1] * self._factors[1])
        expected = (sum(counts) / (1 + odds), sum(counts) * odds / (1 + odds))
        g = 2 * sum(count * math.log(count / mean) for count, mean in zip(counts, expected, strict=True) if count)
        return math.sqrt(max(g, 0) / (1 + 1 / sum(counts)))  # a little less, where samples are few

    def _typical_ratio(self, whole: list[View]) -> float:
        """Return the weighted median of the functions' ratios. No single function can outweigh the others."""
        old, new = map(function_costs, whole)
        votes = []
        for name in old.keys() & new.keys():
            counts = self._samples(old[name].own, new[name].own)
            if min(counts) > 0 and sum(counts) >= 2 * _MIN_SAMPLES:
                ratio = new[name].own * self._factors[1] / (old[name].own * self._factors[0])
                votes.append((ratio, min(math.sqrt(sum(counts)), 15)))
        if len(votes) < 5:
            return 1.0
        remaining = sum(weight for _, weight in votes) / 2
        votes.sort(reverse=True)
        while remaining > 0:
            ratio, weight = votes.pop()
            remaining -= weight
        return ratio


def _sample_weight(profile: Profile) -> float:
    if profile.samples:
        return profile.total / profile.samples
    return profile.assumed_sample_weight or math.gcd(*(round(weight) for weight in profile.stacks.values())) or 1


def _assumption(view: View) -> str:
    """Say what is taken for one sample of a profile that does not count them."""
    if not view.profile.assumed_sample_weight:
        return "The noise is judged as if the weights' greatest common divisor were one sample."
    share = view.percent(view.profile.assumed_sample_weight)
    return f"{view.profile.name} does not count its samples. The noise is judged as if each were {share:.2g}% of it."
