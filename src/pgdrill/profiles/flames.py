"""The boxes of a flame graph, plain or differential."""

from typing import NamedTuple

from pgdrill.profiles.diff.compare import Diff
from pgdrill.profiles.diff.noise import Change
from pgdrill.profiles.views.call_tree import call_tree
from pgdrill.profiles.views.view import View


class Box(NamedTuple):
    """One call in a flame graph. Boxes are listed depth first, by name, and the first spans the graph."""

    depth: int
    name: str
    width: float  # a fraction of the graph's width
    weight: float = 0  # in a plain graph; the other two are for a differential one
    change: Change | None = None
    own_change: Change | None = None


def flame_boxes(view: View, min_percent: float, max_depth: int | None = None) -> list[Box]:
    top = call_tree(view.stacks, 0.999 * min_percent / 100 * sum(view.stacks.values()))
    boxes = []
    pending = [(0, top)]
    while pending:
        depth, node = pending.pop()
        boxes.append(Box(depth, node.name, node.total / top.total, node.total))
        if max_depth is not None and depth > max_depth:
            continue
        wide = (child for child in node.children.values() if 100 * child.total >= min_percent * top.total)
        pending += [(depth + 1, child) for child in sorted(wide, key=lambda child: child.name, reverse=True)]
    return boxes


def diff_boxes(diff: Diff, min_percent: float) -> list[Box]:
    top = diff.tree
    boxes = []
    pending = [(0, top)]
    while pending:
        depth, node = pending.pop()
        boxes.append(Box(depth, node.name, node.width / top.width, change=node.total, own_change=node.own))
        wide = (child for child in node.children if 100 * child.width >= min_percent * top.width)
        pending += [(depth + 1, child) for child in sorted(wide, key=lambda child: child.name, reverse=True)]
    return boxes
