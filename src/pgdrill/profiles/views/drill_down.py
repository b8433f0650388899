"""Choose the lines of a drill-down: which calls are shown, and which of those are opened."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pgdrill.profiles.profile import KERNEL
from pgdrill.profiles.views.call_tree import Node, call_tree, caller_stacks
from pgdrill.profiles.views.view import NothingSelected, View, find_function


@dataclass(frozen=True)
class Layout:
    min_percent: float = 0.5
    depth: int | None = None
    """Levels below the first line."""
    every_branch: bool = False
    """Open every call that is large enough, not only the largest of each level."""
    kernel: bool = False
    """Go on into the kernel."""


class Line(NamedTuple):
    depth: int
    name: str
    mark: str  # "-" opened, "+" has calls that are not shown, " " has none
    total: float
    own: float


def drill_down(view: View, layout: Layout) -> list[Line]:
    least = view.total * layout.min_percent / 100
    top = call_tree(view.stacks, least)
    first = [node for node in top.ranked() if node.total >= least] or top.ranked()[:1]
    lines = []
    pending = [(0, node, True) for node in reversed(first)]
    while pending:
        depth, node, may_open = pending.pop()
        shown = _shown(node, least, layout.kernel or (depth == 0 and view.labelled))
        if not may_open or depth == layout.depth:
            shown = []
        lines.append(Line(depth, node.name, "-" if shown else "+" if node.children else " ", node.total, node.own))
        pending += [(depth + 1, child, layout.every_branch or child is shown[0]) for child in reversed(shown)]
    return lines


def callers(view: View, function: str) -> View:
    """A view whose tree leads from a function up to its callers."""
    found = find_function(function, set[str]().union(*view.stacks))
    if found is None:
        raise NothingSelected(f"no stack of {view.profile.name} has {function}; `pgdrill top` lists its functions")
    return replace(view, stacks=caller_stacks(view.stacks, found), root=found)


def _shown(node: Node, least: float, kernel: bool) -> list[Node]:
    inside = kernel or node.name.endswith(KERNEL)
    return [child for child in node.ranked() if child.total >= least and (inside or not child.name.endswith(KERNEL))]
