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

from pgdrill.profiles.profile import COUNTS, IsIdle, Profile, busy
from pgdrill.profiles.views.function_costs import function_costs
from pgdrill.profiles.views.view import Scale, View

_FALSE_ALARMS = 0.05  # the chance that sampling alone marks anything in a table, or in a tree
_WOBBLE = 1.15
_ENOUGH_SAMPLES = 8  # fewer cannot make a significant change, so they do not count as a comparison
_UNSAMPLED_SHARE = 0.02
_FEWEST_BLOCKS = 2

Pair = tuple[float, float]
"""A weight before, and after."""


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

    def __init__(self, whole: list[View], scales: list[Scale], is_idle: IsIdle) -> None:
        self.notes: list[str] = []
        self._factors = [scale.factor for scale in scales]
        self._largest = max(
            sum(busy(view.stacks, is_idle).values()) * s.factor for view, s in zip(whole, scales, strict=True)
        )
        self._sampled = not any(view.profile.off_cpu for view in whole)
        self._quanta = [_sample_weight(view.profile) for view in whole]
        old, new = (view.profile for view in whole)
        in_turns = old.run is not None and old.run == new.run
        shared = sorted(old.blocks.keys() & new.blocks.keys()) if in_turns else []
        self.blocks = shared if len(shared) >= _FEWEST_BLOCKS else []
        self.drift = self._typical_ratio(whole) if self._sampled and not in_turns else 1.0
        self._wobble = 1 if self.blocks else _WOBBLE
        if self.blocks:
            self.notes.append(f"The builds were profiled in turns. Noise is judged by {len(shared)} blocks' spread.")
        if not self._sampled:
            self.notes.append(
                f"Off-CPU time is not sampled, so its noise is unknown. Changes over {_UNSAMPLED_SHARE:.0%} of the "
                f"total and {_WOBBLE - 1:.0%} of the function's own cost are marked. Time spent idle is never marked."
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

    def change(self, shown: Pair, parts: Sequence[Pair], threshold: float) -> Change:
        """`parts` are the same weights in each of `blocks`, or else for off-CPU time the part that is not idle."""
        old, new = shown if self._sampled else parts[0]
        before, after = old * self._factors[0], new * self._factors[1]
        low, high = sorted((1.0, self.drift))
        if after > before * high * self._wobble:
            excess, edge = after - before * high, high * self._wobble
        elif after < before * low / self._wobble:
            excess, edge = after - before * low, low / self._wobble
        else:
            excess = edge = 0
        if not self._sampled:
            beyond = abs(excess) > _UNSAMPLED_SHARE * self._largest
        elif beyond := bool(excess) and self._deviations(old, new, edge) > threshold:
            beyond = not self.blocks or abs(excess) > threshold * self._error(parts)
        return Change(shown[0] * self._factors[0], shown[1] * self._factors[1], excess if beyond else 0)

    def _error(self, blocks: Sequence[Pair]) -> float:
        """The standard error of a change. What a block's two sides share, such as a slow minute, cancels out."""
        changes = [new * self._factors[1] - old * self._factors[0] for old, new in blocks]
        return statistics.stdev(changes) / math.sqrt(len(changes))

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
