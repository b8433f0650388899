"""Compare two profiles, function by function and call by call."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pgdrill.profiles.diff.idle import blocked_time
from pgdrill.profiles.diff.moved import mark_moved
from pgdrill.profiles.diff.noise import Change, Noise
from pgdrill.profiles.diff.ranking import FunctionChange, ranked
from pgdrill.profiles.profile import Divisor, IsIdle, Profile, Stack, map_stacks, never_idle
from pgdrill.profiles.views.call_tree import Node, call_tree, from_root, pruned
from pgdrill.profiles.views.drill_down import expansion_mark
from pgdrill.profiles.views.view import FunctionCost, Scale, Selection, View, function_costs, make_views, scale_of

_SHARES = "% of total"


@dataclass(slots=True, eq=False, repr=False)
class DiffNode:
    name: str
    own: Change
    total: Change
    children: list["DiffNode"] = field(default_factory=list)
    width: float = 0  # the width to draw: enough for either side, so that code which vanished still shows


@dataclass
class Diff:
    before: View
    after: View
    unit: str  # the unit of every Change, such as "us per transaction"
    whole: Change
    drift: float  # the factor by which the typical function changed
    functions: list[FunctionChange]  # largest real change first; those only passed on come late, and moved ones last
    tree: DiffNode
    notes: list[str]
    sample_costs: tuple[float, float]  # what one sample stands for, before and after

    @property
    def absolute(self) -> bool:
        """Tell whether costs were compared, and not only shares of each side's total."""
        return self.unit != _SHARES

    @property
    def qualifier(self) -> str:
        """Words that tell this from a comparison of CPU time, or else an empty string."""
        return "blocked off the CPU" if self.before.profile.off_cpu else self.before.profile.qualifier

    def margin(self, change: Change) -> float:
        """Return how far a change may be off by the chance in sampling: two standard deviations, or 0 if unknown."""
        old, new = self.sample_costs
        return max(2 * math.sqrt(change.before * old + change.after * new), old, new) if old and new else 0


def diff_profiles(
    before: Profile,
    after: Profile,
    selection: Selection | None = None,
    tree_root: str | None = None,
    is_idle: IsIdle = never_idle,
) -> Diff:
    """Compare two profiles. If the selection has no root, `tree_root` roots the tree but not the ranking.

    Off the CPU only blocked time is compared, so either side, or both, can be left with no stack.
    """
    selection = selection or Selection()
    scales, notes = _common_scales(before, after)
    if before.off_cpu or after.off_cpu:
        before, after, idle_notes = blocked_time(before, after, is_idle)
        notes += idle_notes
    noise = Noise(make_views([before, after], Selection()), scales)
    # Before and after, and then the same two for each block that the noise is judged by.
    views = make_views([before, after, *_block_profiles(before, after, noise.blocks)], selection)
    weights = _function_weights(views)
    noise.learn_usual_spread(own for own, _ in weights.values())
    changes = _function_changes(weights, noise)
    rooted = []
    if tree_root and not selection.root:
        rooted = [replace(view, stacks=from_root(view.stacks, tree_root), root=tree_root) for view in views]
    tree = _tree(rooted if any(view.stacks for view in rooted) else views, noise)
    old, new = views[:2]
    total = Change(old.total * scales[0].factor, new.total * scales[1].factor, 0)
    notes = [*old.notes, *notes, *noise.notes]
    functions = ranked(mark_moved(changes, views[:2], noise, absolute=scales[0].unit != _SHARES), views[:2], scales)
    sample_costs = old.sample_weight * scales[0].factor, new.sample_weight * scales[1].factor
    return Diff(old, new, scales[0].unit, total, noise.drift, functions, tree, notes, sample_costs)


def _block_profiles(before: Profile, after: Profile, blocks: list[int]) -> Iterator[Profile]:
    for number in blocks:
        for side in (before, after):
            stacks, scale = side.blocks[number]
            yield replace(side, stacks={stack: weight * scale for stack, weight in stacks.items()})


def _common_scales(before: Profile, after: Profile) -> tuple[list[Scale], list[str]]:
    both = (before, after)
    if scale_of(before.unit, None).unit != scale_of(after.unit, None).unit:
        reason = f"One profile counts {before.unit} and the other {after.unit}"
    elif before.transactions and after.transactions:
        return [scale_of(side.unit, Divisor(side.transactions or 0, "transaction")) for side in both], []
    elif before.per and after.per and before.per.label == after.per.label:
        return [scale_of(side.unit, side.per) for side in both], []
    else:
        reason = "The work that each profile covers is not known (--transactions gives it)"
    note = f"{reason}, so these are shares of each total. A function's share can rise while its cost falls."
    return [Scale(100 / side.total, _SHARES) for side in both], [note]


def _function_weights(views: list[View]) -> dict[str, list[tuple[float, ...]]]:
    """Return each function's own weight in every view, and its total weight in every view."""
    costs, nothing = list(map(function_costs, views)), FunctionCost(0, 0)
    names = costs[0].keys() | costs[1].keys()
    return {name: list(zip(*(cost.get(name, nothing) for cost in costs), strict=True)) for name in names}


def _function_changes(weights: dict[str, list[tuple[float, ...]]], noise: Noise) -> list[FunctionChange]:
    threshold = noise.threshold(pair for both in weights.values() for pair in {(old, new) for old, new, *_ in both})
    return [
        FunctionChange(name, noise.change(own, threshold), noise.change(total, threshold))
        for name, (own, total) in weights.items()
    ]


def _tree(views: list[View], noise: Noise) -> DiffNode:
    calls = list(_aligned([call_tree(stacks) for stacks in pruned(_comparable_stacks(views), deciding_sides=2)]))
    sides = (by_view[:2] for _, by_view in calls)
    threshold = noise.threshold((old.total, new.total) for old, new in sides if len(old.children | new.children) != 1)
    nodes = []
    for _, by_view in calls:
        own = noise.change([call.own for call in by_view], threshold)
        total = noise.change([call.total for call in by_view], threshold)
        nodes.append(DiffNode(by_view[0].name, own, total))
    for node, (parent, _) in zip(reversed(nodes), reversed(calls), strict=True):
        node.width += max(node.own.before, node.own.after)
        node.children.sort(key=lambda child: (-abs(child.total.excess), -abs(child.total.delta), child.name))
        if parent is not None:
            nodes[parent].children.append(node)
            nodes[parent].width += node.width
    return nodes[0]


def _comparable_stacks(views: list[View]) -> list[dict[Stack, float]]:
    """Return each view's stacks, without command names if the sides share none, as with ./old and ./new."""
    old, new = ({stack[0] for stack in view.stacks} for view in views[:2])
    if old & new or not (old and new):
        return [view.stacks for view in views]
    return [map_stacks(view.stacks, lambda stack: stack[1:]) if view.labelled else view.stacks for view in views]


def _aligned(trees: list[Node]) -> Iterator[tuple[int | None, list[Node]]]:
    """Yield each call of the first two trees, parents first: its parent's position, and its node in every tree."""
    pending: list[tuple[int | None, list[Node]]] = [(None, trees)]
    position = 0
    while pending:
        parent, by_view = pending.pop()
        yield parent, by_view
        for name in by_view[0].children.keys() | by_view[1].children.keys():
            pending.append((position, [node.children.get(name) or Node(name) for node in by_view]))
        position += 1


class DiffLine(NamedTuple):
    depth: int
    mark: str
    node: DiffNode


def diff_drill_down(diff: Diff, min_percent: float = 1, depth: int | None = None) -> list[DiffLine]:
    """Return a drill-down that is opened along every path to a significant change."""
    min_cost = max(diff.whole.before, diff.whole.after) * min_percent / 100

    def large(parent: DiffNode) -> list[DiffNode]:
        return [node for node in parent.children if max(node.total.before, node.total.after) >= min_cost]

    order = large(diff.tree)
    for node in order:
        order += large(node)
    leads_to_change: set[DiffNode] = set()
    for node in reversed(order):
        if any(child in leads_to_change or child.total.significant or child.own.significant for child in large(node)):
            leads_to_change.add(node)
    lines = []
    pending = [(0, node) for node in reversed(large(diff.tree))]
    while pending:
        level, node = pending.pop()
        worth_opening = level == 0 or (node in leads_to_change and node.total.verdict not in ("new", "gone"))
        shown = large(node) if worth_opening and level != depth else []
        lines.append(DiffLine(level, expansion_mark(shown, node.children), node))
        pending += [(level + 1, child) for child in reversed(shown)]
    return lines
