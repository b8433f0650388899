"""The tables of verdicts: on throughput, and on CPU time and latencies."""

from pgdrill.benchmark.metrics import COST_METRICS, get_metric
from pgdrill.benchmark.results import Comparison
from pgdrill.output.notices import comparison_notes
from pgdrill.runs.names import workload_label
from pgdrill.tables import Column, Table, Value

METRIC_NOTE = "CPU time is per NOTIFY, or per transaction if none was sent. Latency is a transaction's mean."

_INTERVAL = [Column(key, key, ".3f") for key in ("ratio", "low", "high")]


def verdict_tables(comparisons: list[Comparison]) -> list[Table]:
    return [table for table in (verdicts(comparisons), cost_verdicts(comparisons)) if table.rows]


def verdicts(comparisons: list[Comparison]) -> Table:
    """A load at a fixed rate has no row."""
    free = [one for one in comparisons if one.is_about_tps]
    columns = [
        *(Column(key, key) for key in ("scenario", "base", "other")),
        *_INTERVAL,
        *(Column(key, key) for key in ("blocks", "verdict", "warnings")),
    ]
    rows: list[list[Value]] = [
        [
            workload_label(one.scenario, one.params),
            one.base,
            one.other,
            one.ratio,
            one.low,
            one.high,
            one.blocks,
            one.verdict,
            " ".join(dict.fromkeys(notice.id for notice in one.warnings)),
        ]
        for one in free
    ]
    together = f", for all {len(rows)} comparisons at once" if len(rows) > 1 else ""
    note = f"The ratio is other's tps over base's. Low to high is its 95% interval{together}."
    return Table("Verdicts", columns, rows, [note, *comparison_notes(free)]).without("")


def cost_verdicts(comparisons: list[Comparison]) -> Table:
    columns = [*(Column(key, key) for key in ("scenario", "other", "metric")), *_INTERVAL, Column("verdict", "verdict")]
    rows: list[list[Value]] = [
        [
            workload_label(one.scenario, one.params),
            one.other,
            get_metric(name).title,
            its.ratio,
            its.low,
            ">1000" if (its.high or 0) > 1000 else its.high,
            its.verdict,
        ]
        for one in comparisons
        for name in COST_METRICS
        if (its := one.metrics.get(name))
    ]
    bases = ", ".join(dict.fromkeys(one.base for one in comparisons))
    notes = [
        f"Each ratio is over {bases}, so under 1 is better. The 95% intervals allow for all the rows. {METRIC_NOTE}"
    ]
    if fixed := [one for one in comparisons if not one.is_about_tps]:
        notes += ["A load at a fixed rate has no verdict on its tps.", *comparison_notes(fixed)]
    return Table("Verdicts on CPU time and latency", columns, rows, notes)
