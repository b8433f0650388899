"""The call trees that the page's explorer can show, packed for tree.js."""

import base64
import math
import textwrap
import zlib
from dataclasses import dataclass, field

import msgspec

from pgdrill.instruments.cpu.cell_profiles import CellProfile, Views
from pgdrill.instruments.result import Result
from pgdrill.instruments.waits.summary import NO_HOLDER, nobody_held_the_lock
from pgdrill.output.profiles.figures import shown_change
from pgdrill.postgres.stacks.trunk import callers_of_root
from pgdrill.profiles.diff.compare import Diff
from pgdrill.profiles.profile import KERNEL
from pgdrill.profiles.source_lines import LineCost
from pgdrill.profiles.views.call_tree import call_tree, pruned
from pgdrill.profiles.views.view import View
from pgdrill.runs.names import cell_label
from pgdrill.summaries import Summary
from pgdrill.system.text import printable
from pgdrill.tables import number

KIND_TITLES = {
    "cpu": "on-CPU",
    "off-cpu": "off-CPU",
    "under-lock": "under the commit lock",
    "cpu-diff": "on-CPU, differential",
    "off-cpu-diff": "off-CPU, differential",
    "under-lock-diff": "under the commit lock, differential",
}
_MAX_CHANGES = 5
_IDLE_NOTE = "This includes idle time, such as a backend's wait for its client in ReadCommand, which is no cost."

_Node = tuple[int, str, list[float]]  # depth, name, and the figures in the order that tree.js reads them


class _About(msgspec.Struct, rename="camel"):
    """What tree.js needs to know about a tree, besides its nodes."""

    title: str
    unit: str
    off_cpu: bool
    sample_costs: list[float]  # what one sample stands for, on each side
    trunk: list[str]  # the callers of PostgresMain, which the tree leaves out
    sides: list[str] | None = None  # the two builds of a differential tree
    changed_functions: dict[str, dict[str, float]] = {}  # the own and total changes that are beyond the noise


@dataclass
class ChangedFunction:
    label: str
    amount: str
    own: bool  # whether the amount is the change in its own cost, and not in its total


@dataclass
class StackView:
    scenario: str
    build: str
    kind: str
    baseline: str | None = None  # the build that a differential view compares with
    packed: str | None = None  # the tree; compressed, so that the page is small and reads only the view that it shows
    source: str | None = None  # the source lines of its functions, compressed too
    missing: str | None = None  # why there is no tree
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: list[ChangedFunction] = field(default_factory=list)  # the functions that changed most


def stack_views(summary: Summary) -> list[StackView]:
    results = {cell_label(result.cell): result for result in summary.results}
    views = []
    for profile in summary.profiles:
        view = _view_without_tree(profile, results[cell_label(profile.cell)])
        views.append(view)
        if profile.views:
            view.packed = _pack_profile(profile.views, KIND_TITLES[profile.kind])
            view.source = _pack_listings(*profile.listings, view.build) if profile.listings else None
        if profile.base:
            base = _view_without_tree(profile.base, results[cell_label(profile.base.cell)])
            views.append(_diff_view(profile, base, view))
    workloads = [printable(result.workload) for result in summary.results]
    return sorted(views, key=lambda view: workloads.index(view.scenario))


def _view_without_tree(profile: CellProfile, result: Result) -> StackView:
    view = StackView(printable(result.workload), printable(result.build), profile.kind)
    if profile.views:
        warnings = [*profile.views.faults, *profile.views.doubts]
        warnings += [warning for warning in result.warnings if profile.kind == "cpu" and warning.id == "low-coverage"]
        view.warnings = list(dict.fromkeys(printable(warning.text) for warning in warnings))
        view.notes = list(profile.views.short.notes)
        if profile.kind == "off-cpu":
            view.notes.append(_IDLE_NOTE)
    elif profile.unreadable:
        view.missing = printable(f"Unreadable: {profile.unreadable}")
    elif profile.kind == "under-lock" and nobody_held_the_lock(profile.evidence):
        view.missing = f"There is nothing to show: {NO_HOLDER}."
    else:
        reason = next(filter(None, map(result.not_measured.get, profile.gap_keys)), "no stack was recorded")
        view.missing = printable(f"Not measured: {' '.join(reason.split())}")
    return view


def _pack_profile(views: Views, kind_title: str) -> str:
    view = views.short
    nodes: list[_Node] = []
    pending = [(0, call_tree(pruned([view.stacks])[0]))]
    while pending:
        depth, node = pending.pop()
        nodes.append((depth, node.name, [view.cost(node.total), view.cost(node.own)]))
        pending += [(depth + 1, child) for child in reversed(node.ranked()) if child.total]
    samples = f" ({view.profile.counted_samples:,} samples over all roles)" if view.profile.counted_samples else ""
    title = printable(f"{view.profile.name}, {kind_title}, in {view.scale.unit}{samples}")
    sample_costs = [view.cost(view.sample_weight)]
    return _pack(nodes, _About(title, view.scale.unit, view.profile.off_cpu, sample_costs, _trunk(views)))


def _trunk(*sides: Views) -> list[str]:
    names = {name for side in sides for stack in side.whole.stacks for name in callers_of_root(stack)}
    return sorted(map(_label, names))


def _pack_listings(view: View, listings: dict[str, list[LineCost]], build: str) -> str:
    """Pack the source lines with a unit of their own, because a differential view that shows them has another."""

    def rows(costs: list[LineCost]) -> list[tuple[object, ...]]:
        texts = textwrap.dedent("\n".join(printable(cost.text.expandtabs(4)) for cost in costs)).split("\n")
        return [
            (printable(cost.file), cost.line, view.cost(cost.total), view.cost(cost.own), text)
            for cost, text in zip(costs, texts, strict=True)
        ]

    return _compress(
        {
            "build": build,
            "unit": view.scale.unit,
            "total": view.cost(view.total),
            "sampleCost": view.cost(view.sample_weight),
            "functions": {_label(function): rows(costs) for function, costs in listings.items()},
        }
    )


def _diff_view(profile: CellProfile, base: StackView, other: StackView) -> StackView:
    view = StackView(other.scenario, other.build, f"{profile.kind}-diff", baseline=base.build)
    if not profile.diffs:
        lacking = base if base.missing else other
        view.missing = f"{lacking.build} has no such profile to compare. {lacking.missing}"
        return view
    diff = profile.diffs.short
    view.warnings = [f"{side.build}: {text}" for side in (base, other) for text in side.warnings]
    if not diff.tree.width:
        view.missing = "There is nothing to compare: no backend was blocked on either build, and idle time is left out."
        return view
    off_cpu = profile.kind == "off-cpu"
    kind_title = "blocked off the CPU" if off_cpu else KIND_TITLES[profile.kind]
    title = f"{other.scenario}, {other.build} against {base.build}, {kind_title}, in {diff.unit}"
    trunk = _trunk(profile.diffs.before, profile.diffs.after)
    about = _About(title, diff.unit, off_cpu, list(diff.sample_costs), trunk, [base.build, other.build])
    for function in diff.functions:
        changes = {"own": function.own, "total": function.total}
        if significant := {key: change.delta for key, change in changes.items() if change.significant}:
            about.changed_functions[_label(function.name)] = significant
    view.packed = _pack(_diff_nodes(diff), about)
    view.notes = list(map(printable, diff.notes))
    view.changes = _largest_changes(diff, with_kernel=not off_cpu)  # Every sleep ends in the same kernel functions.
    return view


def _diff_nodes(diff: Diff) -> list[_Node]:
    nodes: list[_Node] = []
    pending = [(0, diff.tree)]
    while pending:
        depth, node = pending.pop()
        total, own = node.total, node.own
        strengths = [math.copysign(change.strength, change.excess) for change in (total, own)]
        nodes.append((depth, node.name, [total.after, own.after, total.before, own.before, node.width, *strengths]))
        children = sorted(node.children, key=lambda child: (-child.width, child.name))
        pending += [(depth + 1, child) for child in reversed(children) if child.width]
    return nodes


def _largest_changes(diff: Diff, *, with_kernel: bool) -> list[ChangedFunction]:
    changes = []
    for function in diff.functions:
        change = function.real_change
        if change and (with_kernel or not function.name.endswith(KERNEL)):
            amount = number(shown_change(diff, change)[-1])
            signed = f"+{amount}" if change.delta > 0 else amount
            changes.append(ChangedFunction(_label(function.name), signed, own=change is not function.total))
    return changes[:_MAX_CHANGES]


def _label(function: str) -> str:
    """Return a function's name as the page shows it."""
    return printable(f"{function.removesuffix(KERNEL)} [k]" if function.endswith(KERNEL) else function)


def _pack(nodes: list[_Node], about: _About) -> str:
    indexes: dict[str, int] = {}
    rows = [[depth, indexes.setdefault(name, len(indexes)), *figures] for depth, name, figures in nodes]
    names = [(printable(name.removesuffix(KERNEL)), name.endswith(KERNEL)) for name in indexes]
    return _compress({**msgspec.to_builtins(about), "names": names, "nodes": rows})


def _compress(value: object) -> str:
    return base64.b64encode(zlib.compress(msgspec.json.encode(value))).decode()
