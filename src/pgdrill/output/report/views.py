"""The call trees that the page's explorer can show, packed for tree.js."""

import base64
import math
import zlib
from dataclasses import dataclass, field

import msgspec

from pgdrill.instruments.cpu.cell_profiles import CellProfile
from pgdrill.instruments.result import Result
from pgdrill.profiles.diff.compare import Diff
from pgdrill.profiles.profile import KERNEL
from pgdrill.profiles.views.call_tree import call_tree, pruned
from pgdrill.profiles.views.view import View as ProfileView
from pgdrill.runs.names import workload_label
from pgdrill.summaries import Summary
from pgdrill.system.text import printable

KIND_TITLES = {
    "cpu": "on-CPU",
    "off-cpu": "off-CPU",
    "cpu-diff": "on-CPU, differential",
    "off-cpu-diff": "off-CPU, differential",
}
_MOST_CHANGES = 5

_Node = tuple[int, str, list[float]]  # depth, name, and the figures in the order that tree.js reads them


@dataclass
class View:
    scenario: str
    build: str
    kind: str
    packed: str | None = None
    """Compressed, so that the page is small and reads only the view that it shows."""
    source: str | None = None
    """Its functions' lines, compressed too."""
    missing: str | None = None
    """Why there is no tree."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: list[tuple[str, float]] = field(default_factory=list)
    """The functions that head a difference, and by how much their cost changed."""


def stack_views(summary: Summary) -> list[View]:
    results = {(workload_label(result.scenario, result.params), result.build): result for result in summary.results}
    workloads = list(dict.fromkeys(workload for workload, _ in results))

    def shown(one: CellProfile) -> View:
        workload = workload_label(one.cell.scenario, one.cell.params)
        return _view(one, workload, results[workload, one.cell.build])

    views = []
    for one in summary.profiles:
        views.append(view := shown(one))
        if one.views:
            view.packed = _pack_profile(one.views.short, f"{one.views.short.profile.name}, {KIND_TITLES[one.kind]}")
            view.source = _pack_listings(one)
        if not one.base:
            continue
        base = shown(one.base)
        views.append(diff := View(view.scenario, view.build, f"{one.kind}-diff"))
        if one.diffs:
            title = f"{view.scenario}, {view.build} against {base.build}, {KIND_TITLES[one.kind]}"
            _fill_diff(diff, one.diffs.short, title, [base.build, view.build])
            diff.warnings = [f"{side.build}: {text}" for side in (base, view) for text in side.warnings]
        else:
            diff.missing = f"Not measured: {view.build if one.base.views else base.build} has no such profile."
    places = {printable(workload): place for place, workload in enumerate(workloads)}
    return sorted(views, key=lambda view: places[view.scenario])


def _view(one: CellProfile, workload: str, result: Result) -> View:
    """All but the tree: why it is missing, or doubtful."""
    view = View(printable(workload), printable(result.build), one.kind)
    if one.views:
        doubts = [*one.views.faults, *one.views.doubts]
        doubts += [warning for warning in result.warnings if one.kind == "cpu" and warning.id == "low-coverage"]
        view.warnings = list(dict.fromkeys(printable(doubt.text) for doubt in doubts))
        view.notes = one.views.short.notes
    elif one.unreadable:
        view.missing = printable(f"Unreadable: {one.unreadable}")
    else:
        reason = next(filter(None, map(result.not_measured.get, one.gap_keys)), "no stack was recorded")
        view.missing = printable(f"Not measured: {' '.join(reason.split())}")
    return view


def _pack_profile(view: ProfileView, title: str) -> str:
    profile = view.profile
    nodes: list[_Node] = []
    pending = [(0, call_tree(pruned([view.stacks])[0]))]
    while pending:
        depth, node = pending.pop()
        nodes.append((depth, node.name, [view.cost(node.total), view.cost(node.own)]))
        pending += [(depth + 1, child) for child in reversed(node.ranked()) if child.total]
    samples = f" ({profile.samples:,} samples over all roles)" if profile.samples else ""
    return _pack(nodes, f"{title}, in {view.scale.unit}{samples}", view.scale.unit, None)


def _pack_listings(one: CellProfile) -> str | None:
    if not one.listings:
        return None
    view, functions = one.listings
    rows = {
        printable(name): [
            (printable(it.file), it.line, view.cost(it.total), view.cost(it.own), printable(it.text.expandtabs(4)))
            for it in lines
        ]
        for name, lines in functions.items()
    }
    return _compressed(rows)


def _fill_diff(view: View, diff: Diff, title: str, sides: list[str]) -> None:
    nodes: list[_Node] = []
    pending = [(0, diff.tree)]
    while pending:
        depth, node = pending.pop()
        total, own = node.total, node.own
        strength = math.copysign(total.strength, total.excess)
        nodes.append((depth, node.name, [total.after, own.after, total.before, own.before, node.width, strength]))
        children = sorted(node.children, key=lambda child: (-child.width, child.name))
        pending += [(depth + 1, child) for child in reversed(children) if child.width]
    view.packed = _pack(nodes, f"{title}, in {diff.unit}", diff.unit, list(map(printable, sides)))
    view.notes = diff.notes
    changed = [function for function in diff.functions if function.total.significant][:_MOST_CHANGES]
    view.changes = [(printable(function.name.removesuffix(KERNEL)), function.total.delta) for function in changed]


def _pack(nodes: list[_Node], title: str, unit: str, sides: list[str] | None) -> str:
    names: dict[str, int] = {}
    rows = [[depth, names.setdefault(name, len(names)), *figures] for depth, name, figures in nodes]
    tree = {
        "title": printable(title),
        "unit": unit,
        "sides": sides,
        "names": [(printable(name.removesuffix(KERNEL)), name.endswith(KERNEL)) for name in names],
        "nodes": rows,
    }
    return _compressed(tree)


def _compressed(value: object) -> str:
    return base64.b64encode(zlib.compress(msgspec.json.encode(value))).decode()
