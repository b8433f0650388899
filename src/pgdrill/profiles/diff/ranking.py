"""Put the functions in which a change arises before those that only pass it on."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pgdrill.profiles.diff.noise import Change
from pgdrill.profiles.profile import KERNEL
from pgdrill.profiles.views.view import Scale, View

_PASSED_ON = 0.5  # a caller weighs this much of the callee that explains its change
_EXPLAINED = 0.5  # of a change, by callees
_WHOLE = ("new", "gone")


class FunctionChange(NamedTuple):
    name: str
    own: Change
    total: Change

    @property
    def verdict(self) -> str:
        if self.total.significant or not self.own.significant:
            return self.total.verdict
        return "more" if self.own.excess > 0 else "less"


def ranked(changes: list[FunctionChange], views: Sequence[View], scales: Sequence[Scale]) -> list[FunctionChange]:
    totals = {function.name: function.total for function in changes if function.total.significant}
    calls = _call_changes(views, scales, totals)
    weights = {name: abs(total.excess) * total.strength for name, total in totals.items()}
    for name in _told_by_caller(calls, totals):
        weights[name] = 0
    sources = _sources(calls, totals)

    scores = {
        one.name: max(abs(one.own.excess), 0 if one.name in sources else weights.get(one.name, 0)) for one in changes
    }
    callers = defaultdict(list)
    for caller, callees in sources.items():
        for callee in callees:
            callers[callee].append(caller)
    pending = [(-scores[name], name) for name in callers]
    heapq.heapify(pending)
    while pending:
        _, callee = heapq.heappop(pending)
        for caller in callers[callee]:
            if (score := min(weights[caller], _PASSED_ON * scores[callee])) > scores[caller]:
                scores[caller] = score
                heapq.heappush(pending, (-score, caller))
    return sorted(changes, key=lambda one: (-scores[one.name], not one.verdict, -abs(one.own.delta), one.name))


def _call_changes(
    views: Sequence[View], scales: Sequence[Scale], totals: dict[str, Change]
) -> dict[tuple[str, str], float]:
    """By caller and callee, where both changed the same way: how much of the change passes between them."""
    calls: dict[tuple[str, str], float] = defaultdict(int)
    for view, scale, sign in zip(views, scales, (-1, 1), strict=True):
        for stack, weight in view.stacks.items():
            for caller, callee in set(itertools.pairwise(stack)):
                if caller != callee and caller in totals and callee in totals:
                    calls[caller, callee] += sign * weight * scale.factor
    return {call: abs(delta) for call, delta in calls.items() if all(delta * totals[name].excess > 0 for name in call)}


def _told_by_caller(calls: dict[tuple[str, str], float], totals: dict[str, Change]) -> set[str]:
    """Of a chain that is all new or all gone, the top is the news. So is the function that enters the kernel."""
    return {
        callee
        for (caller, callee), delta in calls.items()
        if delta >= _EXPLAINED * abs(totals[callee].delta)
        and (callee.endswith(KERNEL) or totals[caller].verdict in _WHOLE)
    }


def _sources(calls: dict[tuple[str, str], float], totals: dict[str, Change]) -> dict[str, list[str]]:
    """For each function whose change is mostly that of its callees, those callees."""
    callees: dict[str, dict[str, float]] = defaultdict(dict)
    for (caller, callee), delta in calls.items():
        if not callee.endswith(KERNEL) and totals[caller].verdict not in _WHOLE:
            callees[caller][callee] = delta
    return {
        caller: list(deltas)
        for caller, deltas in callees.items()
        if sum(deltas.values()) >= _EXPLAINED * abs(totals[caller].delta)
    }
