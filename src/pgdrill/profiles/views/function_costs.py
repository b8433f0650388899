"""What each function costs, wherever it is called from."""

from collections import defaultdict
from typing import NamedTuple

from pgdrill.profiles.views.view import View


class FunctionCost(NamedTuple):
    own: float
    total: float  # The cost with all callees. A stack counts once, however often the function recurses in it.


def function_costs(view: View) -> dict[str, FunctionCost]:
    own: dict[str, float] = defaultdict(int)
    total: dict[str, float] = defaultdict(int)
    for stack, weight in view.stacks.items():
        functions = (stack[1:] or stack) if view.labelled else stack
        own[functions[-1]] += weight
        for name in set(functions):
            total[name] += weight
    return {name: FunctionCost(own[name], weight) for name, weight in total.items()}


def ranked_costs(view: View, by_total: bool = False, min_percent: float = 0) -> list[tuple[str, FunctionCost]]:
    def order(item: tuple[str, FunctionCost]) -> tuple[float, float, str]:
        name, (own, total) = item
        return (-total, -own, name) if by_total else (-own, -total, name)

    ranked = sorted(function_costs(view).items(), key=order)
    return [(name, cost) for name, cost in ranked if view.percent(cost.total if by_total else cost.own) >= min_percent]
