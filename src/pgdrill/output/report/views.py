"""The call trees that the page's explorer can show, packed for tree.js."""

import base64
import math
import zlib
from dataclasses import dataclass, field

import msgspec

from pgdrill.instruments.cpu.cell_profiles import CellProfile
from pgdrill.instruments.result import Result
from pgdrill.instruments.waits.summary import NO_HOLDER, nobody_held_the_lock
from pgdrill.output.profiles.figures import shown_change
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

_Node = tuple[int, str, list[float]]  # depth, name, and the figures in the order that tree.js reads them


@dataclass
class StackView:
    scenario: str
    build: str
    kind: str
    packed: str | None = None  # the tree; compressed, so that the page is small and reads only the view that it shows
    source: str | None = None  # the source lines of its functions, compressed too
    missing: str | None = None  # why there is no tree
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: list[tuple[str, str]] = field(default_factory=list)  # the functions that changed most, and by how much


def stack_views(summary: Summary) -> list[StackView]:
    results = {cell_label(result.cell): result for result in summary.results}
    views = []
    for profile in summary.profiles:
        view = _view_without_tree(profile, results[cell_label(profile.cell)])
        views.append(view)
        if profile.views:
            view.packed = _pack_profile(profile.views.short, KIND_TITLES[profile.kind])
            view.source = _pack_listings(*profile.listings) if profile.listings else None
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
        view.notes = profile.views.short.notes
    elif profile.unreadable:
        view.missing = printable(f"Unreadable: {profile.unreadable}")
    elif profile.kind == "under-lock" and nobody_held_the_lock(profile.evidence):
        view.missing = f"There is nothing to show: {NO_HOLDER}."
    else:
        reason = next(filter(None, map(result.not_measured.get, profile.gap_keys)), "no stack was recorded")
        view.missing = printable(f"Not measured: {' '.join(reason.split())}")
    return view


def _pack_profile(view: View, kind_title: str) -> str:
    nodes: list[_Node] = []
    pending = [(0, call_tree(pruned([view.stacks])[0]))]
    while pending:
        depth, node = pending.pop()
        nodes.append((depth, node.name, [view.cost(node.total), view.cost(node.own)]))
        pending += [(depth + 1, child) for child in reversed(node.ranked()) if child.total]
    samples = f" ({view.profile.counted_samples:,} samples over all roles)" if view.profile.counted_samples else ""
    title = f"{view.profile.name}, {kind_title}, in {view.scale.unit}{samples}"
    return _pack(nodes, title, view.scale.unit, None, view.cost(view.sample_weight))


def _pack_listings(view: View, listings: dict[str, list[LineCost]]) -> str:
    def row(cost: LineCost) -> tuple[object, ...]:
        source = printable(cost.text.expandtabs(4))
        return printable(cost.file), cost.line, view.cost(cost.total), view.cost(cost.own), source

    return _compress({printable(function): list(map(row, lines)) for function, lines in listings.items()})


def _diff_view(profile: CellProfile, base: StackView, other: StackView) -> StackView:
    view = StackView(other.scenario, other.build, f"{profile.kind}-diff")
    if not profile.diffs:
        view.missing = f"Not measured: {base.build if base.missing else other.build} has no such profile."
        return view
    diff = profile.diffs.short
    nodes: list[_Node] = []
    pending = [(0, diff.tree)]
    while pending:
        depth, node = pending.pop()
        total, own = node.total, node.own
        strength = math.copysign(total.strength, total.excess)
        nodes.append((depth, node.name, [total.after, own.after, total.before, own.before, node.width, strength]))
        children = sorted(node.children, key=lambda child: (-child.width, child.name))
        pending += [(depth + 1, child) for child in reversed(children) if child.width]
    title = f"{other.scenario}, {other.build} against {base.build}, {KIND_TITLES[profile.kind]}, in {diff.unit}"
    view.packed = _pack(nodes, title, diff.unit, [base.build, other.build], max(diff.sample_costs))
    view.notes = diff.notes
    view.warnings = [f"{side.build}: {text}" for side in (base, other) for text in side.warnings]
    changed = [(function.name, function.real_change) for function in diff.functions if function.real_change]
    for name, change in changed[:_MAX_CHANGES]:
        amount = number(shown_change(diff, change)[-1])
        view.changes.append((printable(name.removesuffix(KERNEL)), f"+{amount}" if change.delta > 0 else amount))
    return view


def _pack(nodes: list[_Node], title: str, unit: str, sides: list[str] | None, sample_cost: float) -> str:
    indexes: dict[str, int] = {}
    rows = [[depth, indexes.setdefault(name, len(indexes)), *figures] for depth, name, figures in nodes]
    names = [(printable(name.removesuffix(KERNEL)), name.endswith(KERNEL)) for name in indexes]
    about = {"title": printable(title), "unit": unit, "sides": sides, "sampleCost": sample_cost}
    return _compress({**about, "names": names, "nodes": rows})


def _compress(value: object) -> str:
    return base64.b64encode(zlib.compress(msgspec.json.encode(value))).decode()
