"""The flamegraphs/ folder of a run: for each cell an SVG, folded stacks and a drill-down, and the differences."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from pgdrill.analysis.profile_diff import diff_profiles
from pgdrill.analysis.profile_view import Selection, default_root, make_view
from pgdrill.analysis.profiles import KINDS, cell_profile
from pgdrill.analysis.stack_checks import check_stacks
from pgdrill.errors import Unavailable
from pgdrill.render.diff_tables import diff_tables
from pgdrill.render.flame_svg import diff_svg, flame_svg
from pgdrill.render.profile_tables import usual_drill_down
from pgdrill.render.table import Format, paragraph, write_tables
from pgdrill.runs.files import write_file
from pgdrill.runs.names import cell_stem, workload_stem
from pgdrill.runs.reader import Run
from pgdrill.stacks.folded import write_folded
from pgdrill.stacks.profile import Profile
from pgdrill.system.progress import warn

FOLDER = "flamegraphs"

_Files = Iterator[tuple[str, Callable[[], str | bytes]]]


def write_profile_files(run: Run) -> list[Path]:
    """Without flamegraph.pl, everything but the SVGs is written."""
    written = []
    missing = None
    for name, make in _files(run):
        try:
            write_file(run.path / FOLDER / name, make())
            written.append(run.path / FOLDER / name)
        except Unavailable as error:
            missing = error
    if missing:
        warn(f"no flame graph was drawn, because {missing}. Then run `pgdrill report {run.path}`.")
    return written


def _files(run: Run) -> _Files:
    for kind in KINDS:
        baseline = None
        for cell in run.cells():
            if not (profile := cell_profile(run, cell, kind)):
                continue
            stem = cell_stem(cell) + (".off-cpu" if profile.off_cpu else "")
            warnings = _warnings(profile)
            yield f"{stem}.folded", functools.partial(write_folded, profile.stacks)
            yield f"{stem}.txt", functools.partial(_drill_down, profile, warnings)
            yield f"{stem}.svg", functools.partial(flame_svg, make_view(profile))
            if cell.build == run.manifest.builds[0].name:
                baseline = cell, profile, warnings
            elif (
                kind == "cpu"
                and baseline
                and (baseline[0].scenario, baseline[0].params) == (cell.scenario, cell.params)
            ):
                stem = workload_stem(cell.scenario, cell.params, f"{baseline[0].build}-vs-{cell.build}")
                yield f"{stem}.txt", functools.partial(_diff_text, baseline[1], profile, baseline[2] + warnings)
                yield f"{stem}.svg", functools.partial(diff_svg, diff_profiles(baseline[1], profile))


def _warnings(profile: Profile) -> str:
    return "".join(f"\n{paragraph(f'Warning, {profile.name}: {notice.text}')}\n" for notice in check_stacks(profile))


def _drill_down(profile: Profile, warnings: str) -> str:
    view = make_view(profile, Selection(root=default_root(profile)))
    return usual_drill_down(view) + warnings


def _diff_text(before: Profile, after: Profile, warnings: str) -> str:
    diff = diff_profiles(before, after, Selection(kernel=False), tree_root=default_root(before, after))
    return write_tables(diff_tables(diff), Format.TEXT) + warnings
