"""The call trees that the page's explorer can show, packed for tree.js."""

import base64
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from pgdrill.analysis.call_tree import call_tree
from pgdrill.analysis.profile_diff import Diff, diff_profiles
from pgdrill.analysis.profile_view import make_view
from pgdrill.analysis.profiles import KINDS, PASS_NAMES, TAGS, Kind, capture_warnings, cell_profile
from pgdrill.analysis.results import Result, Summary
from pgdrill.analysis.stack_checks import check_stacks
from pgdrill.analysis.trunk import without_trunk
from pgdrill.errors import PgdrillError
from pgdrill.runs.names import workload_label
from pgdrill.runs.reader import Run
from pgdrill.stacks.profile import KERNEL, Profile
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
    missing: str | None = None
    """Why there is no tree."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: list[tuple[str, float]] = field(default_factory=list)
    """The functions that head a difference, and by how much their cost changed."""


def stack_views(run: Run, summary: Summary) -> list[View]:
    workloads: dict[str, list[Result]] = {}
    for result in summary.results:
        workloads.setdefault(workload_label(result.scenario, result.params), []).append(result)
    return [
        view for label, results in workloads.items() for kind in KINDS for view in _views(run, label, results, kind)
    ]


def _views(run: Run, workload: str, results: list[Result], kind: Kind) -> Iterator[View]:
    baseline = run.manifest.builds[0].name
    base: tuple[Profile, View] | None = None
    for result in results:
        view = View(printable(workload), printable(result.build), kind)
        profile = _load(run, result, kind, view)
        if profile:
            view.packed = _pack_profile(profile, f"{profile.name}, {KIND_TITLES[kind]}")
        yield view
        if result.build == baseline:
            base = (profile, view) if profile else None
            continue
        diff = View(view.scenario, view.build, f"{kind}-diff")
        if base and profile:
            title = f"{workload}, {result.build} against {baseline}, {KIND_TITLES[kind]}"
            _fill_diff(diff, diff_profiles(base[0], profile), title, [baseline, result.build])
            diff.warnings = [f"{side.build}: {text}" for side in (base[1], view) for text in side.warnings]
        else:
            diff.missing = f"Not measured: {view.build if base else printable(baseline)} has no such profile."
        yield diff


def _load(run: Run, result: Result, kind: Kind, view: View) -> Profile | None:
    """Also notes in the view why the profile is missing, or doubtful."""
    tag, pass_name = TAGS[kind], PASS_NAMES[kind]
    try:
        profile = cell_profile(run, result.cell, kind)
    except PgdrillError as error:
        view.missing = printable(f"Unreadable: {error}")
        return None
    if profile is None:
        reason = result.not_measured.get(tag) or result.not_measured.get(f"{pass_name} pass") or "no stack was recorded"
        view.missing = printable(f"Not measured: {' '.join(reason.split())}")
        return None
    doubts = [*check_stacks(profile), *capture_warnings(run, result.cell, kind)]
    doubts += [warning for warning in result.warnings if kind == "cpu" and warning.id == "low-coverage"]
    view.warnings = list(dict.fromkeys(printable(doubt.text) for doubt in doubts))
    return without_trunk(profile)


def _pack_profile(profile: Profile, title: str) -> str:
    view = make_view(profile)
    nodes: list[_Node] = []
    pending = [(0, call_tree(view.stacks))]
    while pending:
        depth, node = pending.pop()
        nodes.append((depth, node.name, [view.cost(node.total), view.cost(node.own)]))
        pending += [(depth + 1, child) for child in reversed(node.ranked()) if child.total]
    samples = f" ({profile.samples:,} samples over all roles)" if profile.samples else ""
    return _pack(nodes, f"{title}, in {view.scale.unit}{samples}", view.scale.unit, None)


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
    return base64.b64encode(zlib.compress(msgspec.json.encode(tree))).decode()
