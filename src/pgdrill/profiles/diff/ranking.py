"""Put the functions in which a change arises before those that only pass it on, or whose cost only moved."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pgdrill.profiles.diff.noise import Change
from pgdrill.profiles.profile import KERNEL
from pgdrill.profiles.views.view import Scale, View

MOVED = "moved"
_CALLER_SCORE_SHARE = 0.5  # a caller gets this share of the score of the callee that explains its change
_MIN_EXPLAINED_SHARE = 0.5  # the share of a change that must pass through calls for them to explain it
_NEW_OR_GONE = ("new", "gone")


class FunctionChange(NamedTuple):
    name: str
    own: Change
    total: Change
    own_moved: bool = False  # whether the change is made up for within the enclosing caller
    total_moved: bool = False

    @property
    def real_change(self) -> Change | None:
        """The total if it changed beyond the noise and did not just move, or else the own cost if that did."""
        if self.total.significant and not self.total_moved:
            return self.total
        return self.own if self.own.significant and not self.own_moved else None

    @property
    def verdict(self) -> str:
        change = self.real_change
        if change is None:
            return MOVED if self.total_moved or self.own_moved else ""
        if change is self.total:
            return change.verdict
        return "more" if change.excess > 0 else "less"


def ranked(changes: list[FunctionChange], views: Sequence[View], scales: Sequence[Scale]) -> list[FunctionChange]:
    totals = {function.name: function.total for function in changes if function.real_change is function.total}
    moved = {function.name for function in changes if function.total_moved}
    calls = _call_changes(views, scales, totals, moved)
    weights = {name: abs(total.excess) * total.strength for name, total in totals.items()}
    for name in _covered_by_caller(calls, totals):
        weights[name] = 0
    explained = _explaining_callees(calls, totals)

    scores = {function.name: 0 if function.own_moved else abs(function.own.excess) for function in changes}
    for name in weights.keys() - explained.keys():
        scores[name] = max(scores[name], weights[name])
    callers = defaultdict(list)
    for caller, callees in explained.items():
        for callee in callees:
            callers[callee].append(caller)
    pending = [(-scores[name], name) for name in callers]
    heapq.heapify(pending)
    while pending:
        _, callee = heapq.heappop(pending)
        for caller in callers[callee]:
            if (score := min(weights[caller], _CALLER_SCORE_SHARE * scores[callee])) > scores[caller]:
                scores[caller] = score
                heapq.heappush(pending, (-score, caller))

    def rank(row: FunctionChange) -> tuple[bool, float, bool, float, str]:
        return not row.real_change, -scores[row.name], not row.verdict, -abs(row.own.delta), row.name

    return sorted(changes, key=rank)


def _call_changes(
    views: Sequence[View], scales: Sequence[Scale], totals: dict[str, Change], moved: set[str]
) -> dict[tuple[str, str], float]:
    """Return how much change passes between each caller and callee that both changed the same way.

    A `moved` function is passed through, so that a wrapper does not part a caller from its callee.
    """
    calls: dict[tuple[str, str], float] = defaultdict(int)
    for view, scale, sign in zip(views, scales, (-1, 1), strict=True):
        for stack, weight in view.stacks.items():
            for caller, callee in set(itertools.pairwise(name for name in stack if name not in moved)):
                if caller != callee and caller in totals and callee in totals:
                    calls[caller, callee] += sign * weight * scale.factor
    return {call: abs(delta) for call, delta in calls.items() if all(delta * totals[name].excess > 0 for name in call)}


def _covered_by_caller(calls: dict[tuple[str, str], float], totals: dict[str, Change]) -> set[str]:
    """Return the callees that add nothing to their caller: those in the kernel, or under new or vanished code."""
    return {
        callee
        for (caller, callee), delta in calls.items()
        if delta >= _MIN_EXPLAINED_SHARE * abs(totals[callee].delta)
        and (callee.endswith(KERNEL) or totals[caller].verdict in _NEW_OR_GONE)
    }


def _explaining_callees(calls: dict[tuple[str, str], float], totals: dict[str, Change]) -> dict[str, list[str]]:
    """Map each function whose change is mostly that of its callees to those callees."""
    callees: dict[str, dict[str, float]] = defaultdict(dict)
    for (caller, callee), delta in calls.items():
        if not callee.endswith(KERNEL) and totals[caller].verdict not in _NEW_OR_GONE:
            callees[caller][callee] = delta
    return {
        caller: list(deltas)
        for caller, deltas in callees.items()
        if sum(deltas.values()) >= _MIN_EXPLAINED_SHARE * abs(totals[caller].delta)
    }
