"""The flamegraphs/ folder of a run: for each cell an SVG, folded stacks and a drill-down, and the differences."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from pgdrill.errors import Unavailable
from pgdrill.instruments.cpu.cell_profiles import Views
from pgdrill.output.profiles.diff_tables import diff_tables
from pgdrill.output.profiles.flame_svg import diff_svg, flame_svg
from pgdrill.output.profiles.tables import usual_drill_down
from pgdrill.profiles.diff.compare import Diff
from pgdrill.profiles.readers.folded import write_folded
from pgdrill.runs.names import cell_stem, workload_stem
from pgdrill.runs.reader import Run
from pgdrill.summaries import Summary
from pgdrill.system.progress import warn
from pgdrill.tables import Format, paragraph, write_tables

FOLDER = "flamegraphs"

_Files = Iterator[tuple[str, Callable[[], str | bytes]]]


def write_profile_files(run: Run, summary: Summary) -> list[Path]:
    """Without flamegraph.pl, everything but the SVGs is written."""
    written = []
    missing = None
    for name, make in _files(summary):
        try:
            run.write(f"{FOLDER}/{name}", make())
            written.append(run.path / FOLDER / name)
        except Unavailable as error:
            missing = error
    if missing:
        warn(f"no flame graph was drawn, because {missing}. Then run `pgdrill report {run.path}`.")
    return written


def _files(summary: Summary) -> _Files:
    for one in summary.profiles:
        if not (views := one.views):
            continue
        cell, stem = one.cell, cell_stem(one.cell) + (".off-cpu" if one.kind == "off-cpu" else "")
        yield f"{stem}.folded", functools.partial(write_folded, views.whole.profile.stacks)
        yield f"{stem}.txt", functools.partial(_drill_down, views)
        yield f"{stem}.svg", functools.partial(flame_svg, views.whole)
        if one.kind == "cpu" and one.base and one.base.views and one.diffs:
            stem = workload_stem(cell.scenario, cell.params, f"{one.base.cell.build}-vs-{cell.build}")
            yield f"{stem}.txt", functools.partial(_diff_text, one.diffs.rooted, one.base.views, views)
            yield f"{stem}.svg", functools.partial(diff_svg, one.diffs.whole)


def _warnings(views: Views) -> str:
    name = views.whole.profile.name
    return "".join(f"\n{paragraph(f'Warning, {name}: {notice.text}')}\n" for notice in views.faults)


def _drill_down(views: Views) -> str:
    return usual_drill_down(views.rooted) + _warnings(views)


def _diff_text(diff: Diff, before: Views, after: Views) -> str:
    return write_tables(diff_tables(diff), Format.TEXT) + _warnings(before) + _warnings(after)
