"""The tables with a row for each scenario and build."""

from collections.abc import Sequence

import msgspec

from pgdrill.benchmark.results import BenchmarkResult, Comparison, comparison_of
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.tables import CELL_COLUMNS, cell_names, common_unit
from pgdrill.output.result_tables import COST_COLUMNS, RATE_COLUMNS, cost_cells, doubt_note, marked_names
from pgdrill.tables import Column, Table, Value


def overview(summary: BenchmarkSummary) -> Table:
    ratio_columns = [Column("ratio", "ratio", ".2f"), Column("unclear", "")]
    columns = [*CELL_COLUMNS, Column("tps", "tps"), *ratio_columns, *COST_COLUMNS, Column("received", "recv'd")]
    rows: list[list[Value]] = [
        [
            *marked_names(result),
            result.tps.mean,
            *ratio_cells(comparison_of(result, summary.comparisons)),
            *cost_cells(result),
            _received(result),
        ]
        for result in summary.results
    ]
    unit = common_unit(summary.results)
    quiet = [result.workload for result in summary.results if result.unit == "transaction"]
    note = f"CPU time of the whole server, kill() calls, SIGUSR1 and SIGURG are per {unit}."
    if quiet and unit == "NOTIFY":
        note += f" Where nothing notifies ({', '.join(dict.fromkeys(quiet))}), they are per transaction."
    elif quiet:
        note = "The load sends no notification. CPU time of the whole server and any signals are per transaction."
    if any(row[4] for row in rows):
        note += " A ratio marked ? is unclear: it may be noise."
    note += doubt_note(summary.results)
    table = Table(f"Throughput, and the cost of one {unit}", columns, rows, [note])
    return table.without("") if unit == "NOTIFY" else table.without("", None)


def ratio_cells(comparison: Comparison | None) -> tuple[Value, str]:
    """The ratio, and a mark if it may be noise."""
    if not (comparison and comparison.is_about_tps):
        return "", ""
    if comparison.withheld:
        return "invalid" if comparison.verdict == "invalid" else None, ""
    return comparison.ratio, "?" if comparison.verdict == "unclear" else ""


def throughput(results: Sequence[BenchmarkResult]) -> Table:
    columns = [
        *CELL_COLUMNS,
        *(Column(key, key) for key in ("tps", "low", "high")),
        Column("latency_ms", "latency\nms"),
        *RATE_COLUMNS,
    ]
    rows: list[list[Value]] = [
        [
            *cell_names(r),
            *msgspec.structs.astuple(r.tps),
            r.latency_ms,
            r.notifications_per_second,
            r.notifications_per_transaction,
        ]
        for r in results
    ]
    note = "Low to high is the 95% interval of the mean. It includes the machine's drift, which a verdict does not."
    if common_unit(results) != "NOTIFY":
        columns, rows = columns[:-2], [row[:-2] for row in rows]
    return Table("Throughput", columns, rows, [note] if any(r.block_tps for r in results) else [])


def _received(result: BenchmarkResult) -> Value:
    """Never a share that rounds to 100%."""
    delivery = result.delivery
    if any(notice.id == "nothing-received" for notice in result.warnings):
        return "none"
    if delivery.received is None or delivery.received == delivery.expected == 0:
        return ""
    if delivery.lost or delivery.duplicated:
        return f"{delivery.lost:,} lost" if delivery.lost else f"{delivery.duplicated:,} extra"
    return None if delivery.expected is None else "all"
