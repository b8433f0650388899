"""Everything about a run's sweeps and ping-pong measurements."""

from pgdrill.analysis.results import Summary
from pgdrill.analysis.studies.ping_pong import ping_pong_studies
from pgdrill.analysis.studies.scaling import Scaling, fit_study
from pgdrill.analysis.studies.sweeps import find_sweeps
from pgdrill.render.chart import Chart
from pgdrill.render.scaling import scaling_charts, scaling_csvs, scaling_tables
from pgdrill.render.sweeps import sweep_chart, sweep_csvs, sweep_tables
from pgdrill.render.table import Table
from pgdrill.runs.reader import Run


def study_tables(run: Run, summary: Summary) -> list[Table]:
    """Empty when the run has neither."""
    groups = [*map(sweep_tables, find_sweeps(run, summary)), *map(scaling_tables, _scalings(run))]
    return [table for group in groups for table in group]


def study_csvs(run: Run, summary: Summary) -> dict[str, str]:
    """By file name, from the run folder."""
    groups = [*map(sweep_csvs, find_sweeps(run, summary)), *map(scaling_csvs, _scalings(run))]
    return {name: text for group in groups for name, text in group.items()}


def study_charts(run: Run, summary: Summary) -> list[Chart]:
    candlesticks = [chart for scaling in _scalings(run) for chart in scaling_charts(scaling)]
    return [*map(sweep_chart, find_sweeps(run, summary)), *candlesticks]


def _scalings(run: Run) -> list[Scaling]:
    return [fit_study(study) for study in ping_pong_studies(run)]
