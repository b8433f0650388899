"""The few functions that explain a profile best."""

from collections import Counter
from typing import NamedTuple

from pgdrill.profiles.views.view import View, function_costs

_CANDIDATES = 30
_SAME_COST = 0.8  # A caller stands for its callee if each has this share of the other's cost.


class HotSpot(NamedTuple):
    function: str
    weight: float  # with all that it calls


def hot_spots(view: View, count: int) -> list[HotSpot]:
    """Return the functions with the most cost of their own, each under the name that one would remove.

    That is its outermost caller which does little else: a loop that only reads the clock is named, and not the clock.
    """
    costs = function_costs(view)
    spots: dict[str, float] = {}
    for function in sorted(costs, key=lambda name: (-costs[name].own, name))[:_CANDIDATES]:
        if own := costs[function].own:
            chain = [function]
            while (caller := _main_caller(view, chain[-1])) and caller not in chain:
                if own < _SAME_COST * costs[caller].total:
                    break
                chain.append(caller)
            # A function that mostly calls others would count them again.
            if costs[function].total * _SAME_COST**3 <= own:
                spots[chain[-1]] = costs[chain[-1]].total
    return [HotSpot(*spot) for spot in sorted(spots.items(), key=lambda spot: -spot[1])[:count]]


def _main_caller(view: View, function: str) -> str | None:
    first = 1 if view.labelled else 0
    callers = Counter[str | None]()
    for stack, weight in view.stacks.items():
        if function in stack:
            position = stack.index(function)
            callers[stack[position - 1] if position > first else None] += round(weight)
    [(caller, weight)] = callers.most_common(1)
    return caller if weight >= _SAME_COST * callers.total() else None
