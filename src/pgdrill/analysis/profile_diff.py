"""Compare two profiles, function by function and call by call."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pgdrill.analysis.call_tree import Node, call_tree, from_root
from pgdrill.analysis.diff_noise import Change, Noise
from pgdrill.analysis.function_costs import FunctionCost, function_costs
from pgdrill.analysis.profile_view import Scale, Selection, View, make_views, scale_of
from pgdrill.stacks.profile import Divisor, Profile, Stack

_SHARES = "% of total"


class FunctionChange(NamedTuple):
    name: str
    own: Change
    total: Change

    @property
    def verdict(self) -> str:
        if self.total.significant or not self.own.significant:
            return self.total.verdict
        return "more" if self.own.excess > 0 else "less"


@dataclass(slots=True, eq=False, repr=False)
class DiffNode:
    name: str
    own: Change
    total: Change
    children: list["DiffNode"] = field(default_factory=list)
    width: float = 0
    """The room to draw it in: enough for either side, so that code which vanished is still there."""


@dataclass
class Diff:
    before: View
    after: View
    unit: str
    """Of every Change, such as "us per transaction"."""
    whole: Change
    drift: float
    """The factor by which the typical function changed."""
    functions: list[FunctionChange]
    """Significant changes first, the largest first. A function that only passes a change on comes late."""
    tree: DiffNode
    notes: list[str]

    @property
    def absolute(self) -> bool:
        """False when only shares of each side's total could be compared."""
        return self.unit != _SHARES


def diff_profiles(
    before: Profile, after: Profile, selection: Selection | None = None, tree_root: str | None = None
) -> Diff:
    """`tree_root` is where the tree starts if the selection has no root. The ranking still covers every stack."""
    selection = selection or Selection()
    scales, notes = _common_scales(before, after)
    whole = make_views([before, after], Selection())
    views = whole if selection == Selection() else make_views([before, after], selection)
    noise = Noise(whole, scales)
    tree = _tree(_rooted(views, tree_root) if tree_root and not selection.root else views, noise)
    old, new = views
    total = Change(old.total * scales[0].factor, new.total * scales[1].factor, 0)
    notes = [*old.notes, *notes, *noise.notes]
    return Diff(old, new, scales[0].unit, total, noise.drift, _functions(views, noise), tree, notes)


def _rooted(views: list[View], root: str) -> list[View]:
    cut = [replace(view, stacks=from_root(view.stacks, root), root=root) for view in views]
    return cut if any(view.stacks for view in cut) else views


def _common_scales(before: Profile, after: Profile) -> tuple[list[Scale], list[str]]:
    both = (before, after)
    if before.unit != after.unit:
        reason = f"One profile counts {before.unit} and the other {after.unit}"
    elif before.transactions and after.transactions:
        return [scale_of(side.unit, Divisor(side.transactions or 0, "transaction")) for side in both], []
    elif before.per and after.per and before.per.label == after.per.label:
        return [scale_of(side.unit, side.per) for side in both], []
    else:
        reason = "The work that each profile covers is not known (--transactions gives it)"
    note = f"{reason}, so these are shares of each total. A function's share can rise while its cost falls."
    return [Scale(100 / side.total, _SHARES) for side in both], [note]


def _functions(views: list[View], noise: Noise) -> list[FunctionChange]:
    old, new = (defaultdict(lambda: FunctionCost(0, 0), function_costs(view)) for view in views)
    pairs = {name: list(zip(old[name], new[name], strict=True)) for name in old.keys() | new.keys()}
    threshold = noise.threshold(pair for both in pairs.values() for pair in set(both))
    changes = [
        FunctionChange(name, noise.change(*own, threshold), noise.change(*total, threshold))
        for name, (own, total) in pairs.items()
    ]
    totals = {function.name: function.total for function in changes}
    callers = _main_callers(views)

    def rank(function: FunctionChange) -> tuple[float, float, str]:
        own, total = function.own, function.total
        caller = totals.get(callers.get(function.name, ""))
        # An inclusive change weighs by how much of the function it is: fully for a new one, hardly for main().
        inclusive = 0 if caller and _repeats(total, caller) else abs(total.excess) * total.strength
        return -max(abs(own.excess), inclusive, 1e-9 * abs(total.excess)), -abs(own.delta), function.name

    return sorted(changes, key=rank)


def _repeats(change: Change, caller: Change) -> bool:
    """Whether a function's caller already tells all of its change, as along a chain of wrappers."""
    if not caller.significant or caller.excess * change.excess <= 0:
        return False
    if change.verdict in ("new", "gone"):
        return caller.verdict == change.verdict
    return caller.strength >= 0.9 * change.strength


def _main_callers(views: list[View]) -> dict[str, str]:
    weights: dict[tuple[str, str], float] = defaultdict(int)
    for view in views:
        for stack, weight in view.stacks.items():
            for call in itertools.pairwise(stack):
                weights[call] += weight / view.total
    return {callee: caller for caller, callee in sorted(weights, key=weights.__getitem__) if caller != callee}


def _tree(views: list[View], noise: Noise) -> DiffNode:
    old, new = (call_tree(stacks) for stacks in _comparable_stacks(views))
    pairs = list(_paired(old, new))
    threshold = noise.threshold((a.total, b.total) for _, a, b in pairs if len(a.children.keys() | b.children) != 1)
    nodes = [
        DiffNode(a.name, noise.change(a.own, b.own, threshold), noise.change(a.total, b.total, threshold))
        for _, a, b in pairs
    ]
    for node, (parent, _, _) in zip(reversed(nodes), reversed(pairs), strict=True):
        node.width += max(node.own.before, node.own.after)
        node.children.sort(key=lambda child: (-abs(child.total.excess), -abs(child.total.delta), child.name))
        if parent is not None:
            nodes[parent].children.append(node)
            nodes[parent].width += node.width
    return nodes[0]


def _comparable_stacks(views: list[View]) -> list[dict[Stack, float]]:
    """Where the sides have no command's name in common, as with ./old and ./new, the names go."""
    old, new = ({stack[0] for stack in view.stacks} for view in views)
    if old & new or not (old and new):
        return [view.stacks for view in views]
    return [_without_labels(view) if view.labelled else view.stacks for view in views]


def _without_labels(view: View) -> dict[Stack, float]:
    stacks: dict[Stack, float] = defaultdict(int)
    for stack, weight in view.stacks.items():
        stacks[stack[1:]] += weight
    return stacks


def _paired(old: Node, new: Node) -> Iterator[tuple[int | None, Node, Node]]:
    """Every call of either tree, after its parent and with its parent's position."""
    pending: list[tuple[int | None, Node, Node]] = [(None, old, new)]
    position = 0
    while pending:
        _, a, b = item = pending.pop()
        yield item
        for name in a.children.keys() | b.children.keys():
            pending.append((position, a.children.get(name) or Node(name), b.children.get(name) or Node(name)))
        position += 1


class DiffLine(NamedTuple):
    depth: int
    mark: str
    node: DiffNode


def diff_lines(diff: Diff, min_percent: float = 1, depth: int | None = None) -> list[DiffLine]:
    """A drill-down that is opened along every path to a significant change."""
    least = max(diff.whole.before, diff.whole.after) * min_percent / 100

    def large(parent: DiffNode) -> list[DiffNode]:
        return [node for node in parent.children if max(node.total.before, node.total.after) >= least]

    order = large(diff.tree)
    for node in order:
        order += large(node)
    leads_to_change: set[DiffNode] = set()
    for node in reversed(order):
        if any(c in leads_to_change or c.total.significant or c.own.significant for c in large(node)):
            leads_to_change.add(node)
    lines = []
    pending = [(0, node) for node in reversed(large(diff.tree))]
    while pending:
        level, node = pending.pop()
        worth_opening = level == 0 or (node in leads_to_change and node.total.verdict not in ("new", "gone"))
        shown = large(node) if worth_opening and level != depth else []
        lines.append(DiffLine(level, "-" if shown else "+" if node.children else " ", node))
        pending += [(level + 1, child) for child in reversed(shown)]
    return lines
