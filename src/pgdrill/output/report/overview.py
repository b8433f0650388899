"""The top of the page: verdicts, findings and warnings, and the bar charts."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise

from pgdrill.benchmark.results import Comparison
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.result import Estimate, Finding, Result
from pgdrill.instruments.tables import common_unit
from pgdrill.output.chart import build_colour
from pgdrill.output.notices import withheld_notes
from pgdrill.runs.names import cell_label, workload_label
from pgdrill.runs.schema import Notice
from pgdrill.summaries import Summary
from pgdrill.tables import MISSING, Column, Table, Value, number

_METHOD = "Builds are paired block by block, and the intervals hold for all of these comparisons at once."
_THROUGHPUT = "tps, with its 95% interval"
_BAR_CHARTS: dict[str, Callable[[Result], Estimate]] = {
    _THROUGHPUT: lambda result: result.tps,
    "CPU time per NOTIFY (us)": lambda result: Estimate(result.unit_costs.cpu_us),
    "kill() per NOTIFY": lambda result: Estimate(result.unit_costs.kill),
    "System calls per NOTIFY": lambda result: Estimate(result.unit_costs.syscalls),
    "Context switches per NOTIFY": lambda result: Estimate(result.unit_costs.context_switches),
    "Wasted wake-ups per NOTIFY": lambda result: Estimate(result.unit_costs.wasted_wakeups),
}


@dataclass(frozen=True)
class Span:
    """An estimate and its interval, as percentages of a plot's width."""

    at: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Verdicts:
    table: Table
    spans: list[Span | None]
    doubts: list[list[str]]
    """For each row, the ids of its warnings."""


@dataclass(frozen=True)
class Topic:
    """The notices with one id: each distinct text, and where it applies."""

    id: str
    texts: dict[str, list[str]]


@dataclass(frozen=True)
class Bar:
    build: str
    colour: str
    text: str
    span: Span | None


def verdicts(summary: BenchmarkSummary) -> Verdicts | None:
    comparisons = [one for one in summary.comparisons if one.is_about_tps]
    if not comparisons:
        return None
    base = comparisons[0].base
    tps = {(workload_label(r.scenario, r.params), r.build): r.tps.mean for r in summary.results}
    rows: list[list[Value]] = []
    for one in comparisons:
        workload = workload_label(one.scenario, one.params)
        interval = None if one.low is None or one.high is None else f"{one.low - 1:+.1%} to {one.high - 1:+.1%}"
        rates = tps.get((workload, one.base)), tps.get((workload, one.other))
        figures = [None, None, None] if one.ratio is None else [*rates, one.ratio - 1]
        rows.append([workload, one.other, *figures, interval, one.verdict])
    columns = [
        Column("scenario", "scenario"),
        Column("build", "build"),
        Column("base_tps", f"tps\n{base}"),
        Column("tps", "tps"),
        Column("change", "change", "+.1%"),
        Column("interval", "95% interval"),
        Column("verdict", "verdict"),
    ]
    doubts = dict.fromkeys(warning.text for one in comparisons for warning in one.warnings)
    notes = [_METHOD, *withheld_notes(comparisons), *(f"Warning: {text}" for text in doubts)]
    ids = [list(dict.fromkeys(warning.id for warning in one.warnings)) for one in comparisons]
    return Verdicts(Table(f"Throughput against {base}", columns, rows, notes), _ratio_spans(comparisons), ids)


def _ratio_spans(comparisons: list[Comparison]) -> list[Span | None]:
    """On a logarithmic scale with no change in the middle."""

    def distance(ratio: float) -> float:
        return math.log(max(ratio, 1e-9))

    reach = 1.1 * max(0.05, *(abs(distance(end or 1)) for c in comparisons for end in (c.ratio, c.low, c.high)))

    def place(ratio: float) -> float:
        return 50 + 50 * distance(ratio) / reach

    return [
        Span(place(c.ratio), c.low and place(c.low), c.high and place(c.high)) if c.ratio else None for c in comparisons
    ]


def findings(summary: Summary) -> list[Topic]:
    return _topics((cell_label(result.cell), notice) for result in summary.results for notice in result.findings)


def warnings(summary: Summary) -> list[Topic]:
    """Those about single results. Warnings about the run and about verdicts stand higher on the page."""
    return _topics((cell_label(result.cell), notice) for result in summary.results for notice in result.warnings)


def _topics(notices: Iterable[tuple[str, Notice | Finding]]) -> list[Topic]:
    topics: dict[str, Topic] = {}
    for where, notice in notices:
        topics.setdefault(notice.id, Topic(notice.id, {})).texts.setdefault(notice.text, []).append(where)
    return list(topics.values())


def bar_charts(summary: BenchmarkSummary, builds: list[str]) -> dict[str, dict[str, list[Bar]]]:
    """By title, then by workload. A chart needs two numbers to compare. Builds share a scale, and workloads do not."""
    swept = {a.scenario for a, b in pairwise(summary.results) if a.scenario == b.scenario and a.params != b.params}
    invalid = {comparison.other for comparison in summary.comparisons if comparison.verdict == "invalid"}
    unit, charts = common_unit(summary.results), {}
    for title, read in _BAR_CHARTS.items():
        # A sweep's throughput has a chart of its own.
        measured = [
            (r, read(r))
            for r in summary.results
            if r.build not in invalid
            if (r.scenario not in swept if title == _THROUGHPUT else r.unit == unit)
        ]
        means = [estimate.mean for _, estimate in measured if estimate.mean is not None]
        if len(means) < 2 or not any(means):
            continue
        groups: dict[str, list[Bar]] = {}
        for result, estimate in measured:
            beside = [
                e for r, e in measured if (r.scenario, r.params) == (result.scenario, result.params) or not builds[1:]
            ]
            full = max(one.high or one.mean or 0 for one in beside) or 1
            bar = _bar(result.build, build_colour(builds.index(result.build)), estimate, full)
            groups.setdefault(workload_label(result.scenario, result.params), []).append(bar)
        charts[title.replace("NOTIFY", unit)] = {
            workload: bars for workload, bars in groups.items() if any(bar.span for bar in bars)
        }
    return charts


def _bar(build: str, colour: str, estimate: Estimate, full: float) -> Bar:
    if estimate.mean is None:
        return Bar(build, colour, MISSING, None)
    low, high = (None if end is None else max(0, 100 * end / full) for end in (estimate.low, estimate.high))
    return Bar(build, colour, number(estimate.mean), Span(100 * estimate.mean / full, low, high))
