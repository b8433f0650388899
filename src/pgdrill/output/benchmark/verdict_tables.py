"""The tables of verdicts: on throughput, and on CPU time and latencies."""

import itertools

from pgdrill.benchmark.metrics import COST_METRICS, get_metric
from pgdrill.benchmark.results import Comparison, MetricRatio
from pgdrill.output.notices import comparison_notes
from pgdrill.runs.names import workload_label
from pgdrill.tables import Column, Table, Value, formatted, table_of

METRIC_NOTE = "CPU time is per NOTIFY, or per transaction if none was sent. Latency is a transaction's mean."
CHANGE_COLUMNS = [Column("change", "change", "+.1%"), Column("interval", "95% interval"), Column("verdict", "verdict")]
_INTERVAL = [Column(key, key, ".3f") for key in ("ratio", "low", "high")]


def verdict_tables(comparisons: list[Comparison]) -> list[Table]:
    return [table for table in (verdicts(comparisons), cost_verdicts(comparisons)) if table.rows]


def verdicts(comparisons: list[Comparison]) -> Table:
    """Tabulate the verdicts on throughput. A load at a fixed rate has none."""
    about_tps = [comparison for comparison in comparisons if comparison.is_about_tps]
    columns = [
        Column("scenario", "scenario", read=workload_of),
        *(Column(key, key) for key in ("base", "other")),
        *_INTERVAL,
        *(Column(key, key) for key in ("blocks", "verdict")),
        Column("warnings", "warnings", read=lambda comparison: " ".join(warning_ids(comparison))),
    ]
    together = f", for all {len(about_tps)} comparisons at once" if len(about_tps) > 1 else ""
    note = f"The ratio is other's tps over base's. Low to high is its 95% interval{together}."
    return table_of("Verdicts", about_tps, columns, note, *comparison_notes(about_tps)).without("")


def cost_verdicts(comparisons: list[Comparison]) -> Table:
    columns = [Column(key, key) for key in ("scenario", "other", "metric", "ratio", "low", "high", "verdict")]
    rows: list[list[Value]] = []
    for comparison, name in itertools.product(comparisons, COST_METRICS):
        if cost := comparison.metrics.get(name):
            names = workload_of(comparison), comparison.other, get_metric(name).title
            rows.append([*names, cost.ratio, cost.low, _upper_end(cost), cost.verdict])
    bases = ", ".join(dict.fromkeys(comparison.base for comparison in comparisons))
    note = f"Each ratio is over {bases}, so under 1 is better. The 95% intervals allow for all the rows. {METRIC_NOTE}"
    table = Table("Verdicts on CPU time and latency", columns, rows, [note])
    if fixed_rate := [comparison for comparison in comparisons if not comparison.is_about_tps]:
        table.notes += ["A load at a fixed rate has no verdict on its tps.", *comparison_notes(fixed_rate)]
    return table


def _upper_end(cost: MetricRatio) -> Value:
    return ">1000" if (cost.high or 0) > 1000 else cost.high


def ratio_text(cost: MetricRatio) -> str:
    """Return a ratio and its interval, with the digits that `cost_verdicts` shows."""
    ratio, low, high = map(Column("", "").text, (cost.ratio, cost.low, _upper_end(cost)))
    return f"{ratio} times as long ({low} to {high})"


def change_text(cost: MetricRatio) -> str:
    return f"{formatted(cost.ratio - 1, '+.1%')} ({interval_text(cost)})"


def workload_of(comparison: Comparison) -> str:
    return workload_label(comparison.scenario, comparison.params)


def warning_ids(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys(notice.id for notice in comparison.warnings))


def interval_text(ratio: Comparison | MetricRatio) -> str | None:
    return None if ratio.low is None or ratio.high is None else f"{ratio.low - 1:+.1%} to {ratio.high - 1:+.1%}"
