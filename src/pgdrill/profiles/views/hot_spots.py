"""Divide a profile into the few parts that explain it best. No cost is in two parts."""

from collections import Counter
from collections.abc import Container, Mapping
from typing import NamedTuple

from pgdrill.profiles.profile import Stack
from pgdrill.profiles.views.call_tree import Node, call_tree

_LARGE_SHARE = 0.25  # A call with more of the whole is divided into its callees, unless one function fills it.
_FILLS = 0.8


class HotSpot(NamedTuple):
    function: str
    weight: float  # with all that it calls
    mostly_in: str | None  # the function below it that has nearly all of this cost, if there is one


def hot_spots(stacks: Mapping[Stack, float], trunk: Container[str]) -> list[HotSpot]:
    """Return the parts, the largest first. A function of the `trunk` is always divided, and stands for its own cost."""
    top = call_tree(stacks)
    leaves: dict[str, Counter[str]] = {}
    pending = list(top.children.values())
    while pending:
        node = pending.pop()
        below = _own_costs(node)
        is_large = node.total > _LARGE_SHARE * top.total and max(below.values()) < _FILLS * node.total
        if node.name in trunk or is_large:
            pending += node.children.values()
            leaves.setdefault(f"{node.name} (self)", Counter())[node.name] += round(node.own)
        else:
            leaves.setdefault(node.name, Counter()).update(below)
    spots = []
    for function, costs in leaves.items():
        [(leaf, weight)] = costs.most_common(1)
        is_filled = weight >= _FILLS * costs.total() and leaf != function.removesuffix(" (self)")
        if weight:
            spots.append(HotSpot(function, costs.total(), leaf if is_filled else None))
    return sorted(spots, key=lambda spot: (-spot.weight, spot.function))


def _own_costs(node: Node) -> Counter[str]:
    costs, pending = Counter[str](), [node]
    while pending:
        below = pending.pop()
        costs[below.name] += round(below.own)
        pending += below.children.values()
    return costs
