"""Everything in a run folder that is derived from its measurements."""

from collections.abc import Callable, Iterator
from pathlib import Path

from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.errors import Unavailable
from pgdrill.instruments.cpu.cell_profiles import CellProfile, Views
from pgdrill.instruments.journey.summary import JOURNEY
from pgdrill.instruments.tables import by_workload
from pgdrill.output.benchmark.scaling import scaling_charts, scaling_csvs
from pgdrill.output.benchmark.sweeps import sweep_chart, sweep_csvs
from pgdrill.output.chart import Chart
from pgdrill.output.live.timeline import timeline_chart
from pgdrill.output.profiles.diff_tables import diff_tables
from pgdrill.output.profiles.flame_svg import diff_svg, flame_svg
from pgdrill.output.profiles.tables import usual_drill_down
from pgdrill.output.report.page import report_page
from pgdrill.output.summary import summary_text
from pgdrill.profiles.readers.folded import write_folded
from pgdrill.runs.names import cell_stem, workload_stem
from pgdrill.runs.reader import Run
from pgdrill.summaries import Summary
from pgdrill.system.progress import warn
from pgdrill.tables import Format, paragraph, write_tables

REPORT = "report.html"
_PROFILE_FOLDER = "flamegraphs"


def write_outputs(run: Run, summary: Summary) -> None:
    """Write or rewrite every derived file. The tables come first, so that they exist even if drawing fails."""
    run.write("summary.txt", summary_text(run, summary, Format.TEXT))
    run.write("summary.json", summary_text(run, summary, Format.JSON))
    charts = []
    if isinstance(summary, BenchmarkSummary):
        for files in [*map(sweep_csvs, summary.sweeps), *map(scaling_csvs, summary.scaling)]:
            for name, text in files.items():
                run.write(name, text)
        charts += study_charts(summary)
    elif summary.view.looks > 1:
        charts.append(timeline_chart(summary.timeline, summary.incident))
    for _, results in by_workload(result for result in summary.results if result.part(JOURNEY)):
        from pgdrill.output.charts.journey import journey_chart

        charts.append(journey_chart(results))
    for chart in charts:
        for name, content in chart.files().items():
            run.write(name, content)
    run.write(REPORT, report_page(run, summary, charts))
    write_profile_files(run, summary)


def study_charts(summary: BenchmarkSummary) -> list[Chart]:
    candlesticks = [chart for scaling in summary.scaling for chart in scaling_charts(scaling)]
    return [*map(sweep_chart, summary.sweeps), *candlesticks]


def write_profile_files(run: Run, summary: Summary) -> list[Path]:
    """Write each profile's folded stacks, drill-down and flame graph. Without flamegraph.pl, skip only the SVGs."""
    written, missing = [], None
    for profile in summary.profiles:
        for name, render in _profile_files(profile):
            try:
                run.write(f"{_PROFILE_FOLDER}/{name}", render())
                written.append(run.path / _PROFILE_FOLDER / name)
            except Unavailable as error:
                missing = error
    if missing:
        warn(f"no flame graph was drawn, because {missing}. Then run `pgdrill report {run.path}`.")
    return written


def _profile_files(profile: CellProfile) -> Iterator[tuple[str, Callable[[], str | bytes]]]:
    cell, views, base = profile.cell, profile.views, profile.base
    if not views:
        return
    stem = cell_stem(cell) + ("" if profile.kind == "cpu" else f".{profile.kind}")
    yield f"{stem}.folded", lambda: write_folded(views.whole.profile.stacks)
    yield f"{stem}.txt", lambda: usual_drill_down(views.rooted) + _stack_warnings(views)
    yield f"{stem}.svg", lambda: flame_svg(views.whole)
    if profile.kind == "cpu" and base and base.views and profile.diffs:
        diffs, warnings = profile.diffs, _stack_warnings(base.views) + _stack_warnings(views)
        stem = workload_stem(cell.scenario, cell.params, f"{base.cell.build}-vs-{cell.build}")
        yield f"{stem}.txt", lambda: write_tables(diff_tables(diffs.rooted), Format.TEXT) + warnings
        yield f"{stem}.svg", lambda: diff_svg(diffs.whole)


def _stack_warnings(views: Views) -> str:
    warnings = (f"Warning, {views.whole.profile.name}: {notice.text}" for notice in views.faults)
    return "".join(f"\n{paragraph(warning)}\n" for warning in warnings)
