"""Everything about a run's sweeps and ping-pong measurements."""

from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.output.benchmark.scaling import scaling_charts, scaling_csvs, scaling_tables
from pgdrill.output.benchmark.sweeps import sweep_chart, sweep_csvs, sweep_tables
from pgdrill.output.chart import Chart
from pgdrill.tables import Table


def study_tables(summary: BenchmarkSummary) -> list[Table]:
    """Empty when the run has neither."""
    groups = [*map(sweep_tables, summary.sweeps), *map(scaling_tables, summary.scaling)]
    return [table for group in groups for table in group]


def study_csvs(summary: BenchmarkSummary) -> dict[str, str]:
    """By file name, from the run folder."""
    groups = [*map(sweep_csvs, summary.sweeps), *map(scaling_csvs, summary.scaling)]
    return {name: text for group in groups for name, text in group.items()}


def study_charts(summary: BenchmarkSummary) -> list[Chart]:
    candlesticks = [chart for scaling in summary.scaling for chart in scaling_charts(scaling)]
    return [*map(sweep_chart, summary.sweeps), *candlesticks]
