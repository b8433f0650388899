"""Choose the lines of a drill-down: which calls are shown, and which of those are opened."""

from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import NamedTuple

from pgdrill.profiles.profile import KERNEL
from pgdrill.profiles.views.call_tree import call_tree, caller_stacks
from pgdrill.profiles.views.view import NothingSelected, View, resolve_name


@dataclass(frozen=True)
class Layout:
    min_percent: float = 0.5
    depth: int | None = None  # the number of levels to show below the first line
    every_branch: bool = False  # Open every call that is large enough, not only the largest of each level.
    kernel: bool = False  # Show the calls inside the kernel too.


class Line(NamedTuple):
    depth: int
    name: str
    mark: str
    total: float
    own: float


def drill_down(view: View, layout: Layout) -> list[Line]:
    min_weight = view.total * layout.min_percent / 100
    top = call_tree(view.stacks, min_weight)
    first = [node for node in top.ranked() if node.total >= min_weight] or top.ranked()[:1]
    lines = []
    pending = [(0, node, True) for node in reversed(first)]
    while pending:
        depth, node, may_open = pending.pop()
        shown = []
        if may_open and depth != layout.depth:
            show_kernel = layout.kernel or (depth == 0 and view.labelled) or node.name.endswith(KERNEL)
            large = (child for child in node.ranked() if child.total >= min_weight)
            shown = [child for child in large if show_kernel or not child.name.endswith(KERNEL)]
        lines.append(Line(depth, node.name, expansion_mark(shown, node.children), node.total, node.own))
        pending += [(depth + 1, child, layout.every_branch or child is shown[0]) for child in reversed(shown)]
    return lines


def expansion_mark(shown: Sized, children: Sized) -> str:
    """Return "-" for a call that is opened, "+" for one with calls that are not shown, and " " for one with none."""
    if shown:
        return "-"
    return "+" if children else " "


def callers(view: View, function: str) -> View:
    """Return a view whose tree leads from a function up to its callers."""
    name = resolve_name(function, set[str]().union(*view.stacks))
    if name is None:
        raise NothingSelected(f"no stack of {view.profile.name} has {function}; `pgdrill top` lists its functions")
    return replace(view, stacks=caller_stacks(view.stacks, name), root=name)
