"""Tell a change between two profiles from their noise.

A change counts only if three things together cannot explain it: the chance in sampling, allowing for the number of
things compared; a factor common to all functions, as when the machine's speed drifts between two captures; and the
few percent by which one function's cost moves between captures of the same build.
"""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple

from pgdrill.analysis.function_costs import function_costs
from pgdrill.analysis.profile_view import Scale, View
from pgdrill.stacks.profile import COUNTS, Profile

_FALSE_ALARMS = 0.05  # the chance that sampling alone marks anything in a table, or in a tree
_WOBBLE = 1.15
_ENOUGH_SAMPLES = 8  # fewer cannot make a significant change, so they do not count as a comparison
_UNSAMPLED_SHARE = 0.02


class Change(NamedTuple):
    before: float
    after: float
    excess: float
    """The part of the change that drift does not explain. 0 unless it is also beyond the noise."""

    @property
    def delta(self) -> float:
        return self.after - self.before

    @property
    def significant(self) -> bool:
        return self.excess != 0

    @property
    def strength(self) -> float:
        """From 0, within the noise, to 1 for code that is new or gone."""
        return min(abs(self.excess) / max(self.before, self.after), 1) if self.significant else 0

    @property
    def verdict(self) -> str:
        """`new`, `gone`, `more` or `less`; empty within the noise."""
        if not self.significant:
            return ""
        return "new" if not self.before else "gone" if not self.after else "more" if self.excess > 0 else "less"


class Noise:
    """Judges a pair of weights."""

    def __init__(self, whole: list[View], scales: list[Scale]) -> None:
        self.notes: list[str] = []
        self._factors = [scale.factor for scale in scales]
        self._largest = max(view.total * scale.factor for view, scale in zip(whole, scales, strict=True))
        self._sampled = not any(view.profile.off_cpu for view in whole)
        self._quanta = [_sample_weight(view.profile) for view in whole]
        self.drift = self._typical_ratio(whole) if self._sampled else 1.0
        if not self._sampled:
            self.notes.append(
                f"Off-CPU time is not sampled, so its noise is unknown. Changes over {_UNSAMPLED_SHARE:.0%} of the "
                f"total and {_WOBBLE - 1:.0%} of the function's own cost are marked."
            )
        elif any(view.profile.unit == COUNTS for view in whole):
            self.notes.append("The noise is judged as if the weights' greatest common divisor were one sample.")
        if abs(self.drift - 1) >= 0.03:
            self.notes.append(
                f"The typical function changed by {self.drift - 1:+.0%}. The machine's drift can do that, as can an "
                "effect on all code, so a change is marked only where it goes beyond this."
            )

    def threshold(self, pairs: Iterable[tuple[float, float]]) -> float:
        """How many standard deviations a change needs when all these are compared (Bonferroni)."""
        count = sum(sum(self._samples(*pair)) >= _ENOUGH_SAMPLES for pair in pairs)
        return NormalDist().inv_cdf(1 - _FALSE_ALARMS / 2 / max(count, 1))

    def change(self, old: float, new: float, threshold: float) -> Change:
        before, after = old * self._factors[0], new * self._factors[1]
        low, high = sorted((1.0, self.drift))
        if after > before * high * _WOBBLE:
            excess, edge = after - before * high, high * _WOBBLE
        elif after < before * low / _WOBBLE:
            excess, edge = after - before * low, low / _WOBBLE
        else:
            return Change(before, after, 0)
        if self._sampled:
            beyond = self._deviations(old, new, edge) > threshold
        else:
            beyond = abs(excess) > _UNSAMPLED_SHARE * self._largest
        return Change(before, after, excess if beyond else 0)

    def _samples(self, old: float, new: float) -> tuple[float, float]:
        return old / self._quanta[0], new / self._quanta[1]

    def _deviations(self, old: float, new: float, ratio: float) -> float:
        """The G-test of how samples split between the sides, were `ratio` the true ratio of the costs."""
        counts = self._samples(old, new)
        odds = ratio * self._quanta[0] * self._factors[0] / (self._quanta[1] * self._factors[1])
        expected = (sum(counts) / (1 + odds), sum(counts) * odds / (1 + odds))
        g = 2 * sum(count * math.log(count / mean) for count, mean in zip(counts, expected, strict=True) if count)
        return math.sqrt(max(g, 0) / (1 + 1 / sum(counts)))  # a little less, where samples are few

    def _typical_ratio(self, whole: list[View]) -> float:
        """A weighted median, in which no one function can outvote the others."""
        old, new = map(function_costs, whole)
        votes = []
        for name in old.keys() & new.keys():
            counts = self._samples(old[name].own, new[name].own)
            if min(counts) > 0 and sum(counts) >= 2 * _ENOUGH_SAMPLES:
                ratio = new[name].own * self._factors[1] / (old[name].own * self._factors[0])
                votes.append((ratio, min(math.sqrt(sum(counts)), 15)))
        if len(votes) < 5:
            return 1.0
        remaining = sum(weight for _, weight in votes) / 2
        return next(ratio for ratio, weight in sorted(votes) if (remaining := remaining - weight) <= 0)


def _sample_weight(profile: Profile) -> float:
    if profile.samples:
        return profile.total / profile.samples
    return math.gcd(*(round(weight) for weight in profile.stacks.values())) or 1
