"""The top of the page: verdicts, findings and warnings, and the bar charts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from pgdrill.benchmark.results import Comparison
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.result import Estimate, Result
from pgdrill.instruments.tables import CELL_COLUMNS, cell_names, common_unit
from pgdrill.output.benchmark.verdict_tables import CHANGE_COLUMNS, interval_text, warning_ids, workload_of
from pgdrill.output.benchmark.worse import worse_metrics
from pgdrill.output.chart import build_colour
from pgdrill.output.notices import NoticeReader, cells_by_notice, withheld_notes
from pgdrill.summaries import Summary
from pgdrill.tables import MISSING, Column, Table, Value, number

_METHOD = "Builds are paired block by block, and the intervals hold for all of these comparisons at once."
_COST_CHARTS = {
    "cpu_us": "CPU time per {} (us)",
    "kill": "kill() per {}",
    "syscalls": "System calls per {}",
    "context_switches": "Context switches per {}",
    "wasted_wakeups": "Wasted wake-ups per {}",
}


@dataclass(frozen=True)
class Span:
    """An estimate and its interval, as percentages of a plot's width."""

    mean: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Verdicts:
    table: Table
    spans: list[Span | None]  # for each row
    warning_ids: list[list[str]]  # for each row
    worse_metrics: list[list[str]]  # for each row, by their titles


@dataclass(frozen=True)
class Topic:
    id: str  # of some findings or warnings
    texts: dict[str, list[str]]  # each distinct text, and the cells that it applies to


@dataclass(frozen=True)
class Bar:
    build: str
    colour: str
    text: str
    span: Span | None


def verdicts(summary: BenchmarkSummary) -> Verdicts | None:
    comparisons = [comparison for comparison in summary.comparisons if comparison.is_about_tps]
    if not comparisons:
        return None
    base, tps = comparisons[0].base, {cell_names(result): result.tps.mean for result in summary.results}
    columns = [*CELL_COLUMNS, Column("base_tps", f"tps,\n{base}"), Column("tps", "tps"), *CHANGE_COLUMNS]
    rows: list[list[Value]] = []
    for comparison in comparisons:
        workload = workload_of(comparison)
        rates = tps.get((workload, comparison.base)), tps.get((workload, comparison.other))
        figures = [None, None, None] if comparison.ratio is None else [*rates, comparison.ratio - 1]
        rows.append([workload, comparison.other, *figures, interval_text(comparison), comparison.verdict])
    warnings = dict.fromkeys(f"Warning: {notice.text}" for comparison in comparisons for notice in comparison.warnings)
    table = Table(f"Throughput against {base}", columns, rows, [_METHOD, *withheld_notes(comparisons), *warnings])
    worse = [list(worse_metrics(comparison)) for comparison in comparisons]
    return Verdicts(table, _ratio_spans(comparisons), list(map(warning_ids, comparisons)), worse)


def _ratio_spans(comparisons: list[Comparison]) -> list[Span | None]:
    """Place the ratios on a logarithmic scale that has 1 in the middle."""
    intervals = [(comparison.ratio, comparison.low, comparison.high) for comparison in comparisons]
    half_width = 1.1 * max(0.05, *(abs(math.log(max(end or 1, 1e-9))) for ends in intervals for end in ends))

    def place(ratio: float) -> float:
        return 50 + 50 * math.log(max(ratio, 1e-9)) / half_width

    return [Span(place(mid), low and place(low), high and place(high)) if mid else None for mid, low, high in intervals]


def topics(summary: Summary, read: NoticeReader) -> list[Topic]:
    by_id: dict[str, Topic] = {}
    for notice, cells in cells_by_notice(summary, read).items():
        by_id.setdefault(notice.id, Topic(notice.id, {})).texts[notice.text] = cells
    return list(by_id.values())


def bar_charts(summary: BenchmarkSummary, builds: list[str]) -> dict[str, dict[str, list[Bar]]]:
    """Return the bars by chart title, then by workload. A chart needs at least two numbers to compare."""
    swept = {a.scenario for a, b in pairwise(summary.results) if a.scenario == b.scenario and a.params != b.params}
    invalid = {comparison.other for comparison in summary.comparisons if comparison.verdict == "invalid"}
    valid = [result for result in summary.results if result.build not in invalid]
    rates = [(result, result.tps) for result in valid if result.scenario not in swept]  # A sweep has its own chart.
    unit, estimates = common_unit(summary.results), {"tps, with its 95% interval": rates}
    for key, title in _COST_CHARTS.items():
        costs = [(result, Estimate(getattr(result.unit_costs, key))) for result in valid if result.unit == unit]
        estimates[title.format(unit)] = costs
    charts = {}
    for title, values in estimates.items():
        means = [estimate.mean for _, estimate in values if estimate.mean is not None]
        if len(means) >= 2 and any(means):
            charts[title] = _bars_by_workload(values, builds)
    return charts


def _bars_by_workload(values: Sequence[tuple[Result, Estimate]], builds: list[str]) -> dict[str, list[Bar]]:
    """Scale the builds of each workload together. If there is only one build, the workloads share one scale."""
    groups: dict[str, list[Bar]] = {}
    for result, estimate in values:
        peers = [peer for other, peer in values if other.workload == result.workload or len(builds) == 1]
        longest = max(peer.high or peer.mean or 0 for peer in peers) or 1
        text, span = MISSING, None
        if estimate.mean is not None:
            low, high = (None if end is None else max(0, 100 * end / longest) for end in (estimate.low, estimate.high))
            text, span = number(estimate.mean), Span(100 * estimate.mean / longest, low, high)
        colour = build_colour(builds.index(result.build))
        groups.setdefault(result.workload, []).append(Bar(result.build, colour, text, span))
    return {workload: bars for workload, bars in groups.items() if any(bar.span for bar in bars)}
