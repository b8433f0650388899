"""The tables with a row for each scenario and build."""

from dataclasses import replace
from operator import attrgetter

from pgdrill.benchmark.results import BenchmarkResult, comparison_of
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.tables import CELL_COLUMNS, common_unit
from pgdrill.output.result_tables import COST_COLUMNS, RATE_COLUMNS, cost_cells, doubt_note, marked_names
from pgdrill.runs.names import workload_label
from pgdrill.runs.schema import HOST
from pgdrill.tables import Column, Table, Value, table_of


def overview(summary: BenchmarkSummary) -> Table:
    ratio_columns = [Column("ratio", "ratio", ".2f"), Column("unclear", "")]
    columns = [*CELL_COLUMNS, Column("tps", "tps"), *ratio_columns, *COST_COLUMNS, Column("received", "recv'd")]
    rows: list[list[Value]] = [
        [
            *marked_names(result),
            result.tps.mean,
            *_ratio_cells(result, summary),
            *cost_cells(result),
            received_text(result),
        ]
        for result in summary.results
    ]
    unit = common_unit(summary.results)
    note = f"CPU time of the whole server, kill() calls, SIGUSR1 and SIGURG are per {unit}."
    if unit == "transaction":
        note = "The load sends no notification. CPU time of the whole server and any signals are per transaction."
    note += unit_note(summary.results)
    if any("?" in _ratio_cells(result, summary) for result in summary.results):
        note += " A ratio marked ? is unclear: it may be noise."
    table = Table(f"Throughput, and the cost of one {unit}", columns, rows, [note + doubt_note(summary.results)])
    return table.without("") if unit == "NOTIFY" else table.without("", None)


def unit_note(results: list[BenchmarkResult]) -> str:
    """Name the loads whose costs are per transaction, in a table of costs per NOTIFY."""
    notifying = {result.workload for result in results if result.unit == "NOTIFY"}
    silent = [result for result in results if result.unit == "transaction"]
    # Where the other builds of a scenario do notify, it is the build that has to be named.
    without_notify = dict.fromkeys(
        result.build if result.workload in notifying else result.workload for result in silent
    )
    if not without_notify or common_unit(results) == "transaction":
        return ""
    return f" Where nothing notifies ({', '.join(without_notify)}), costs are per transaction."


def hosts_table(summary: BenchmarkSummary) -> Table:
    """Put the hosts of a run side by side."""
    columns = list(CELL_COLUMNS)
    for host in summary.hosts:
        tps = Column(f"{host}_tps", f"{host}\ntps")
        columns += [tps, Column(f"{host}_ratio", "ratio", ".2f"), Column(f"{host}_unclear", "")]
    cells: dict[tuple[str, str], dict[str, list[Value]]] = {}
    for result in summary.results:
        workload = workload_label(result.scenario, {key: value for key, value in result.params.items() if key != HOST})
        by_host = cells.setdefault((workload, result.build), {host: ["", "", ""] for host in summary.hosts})
        ratio, mark = _ratio_cells(result, summary)
        by_host[result.params.get(HOST, "")] = [result.tps.mean, ratio, f"{mark}!" if result.is_doubtful else mark]
    rows = [[*names, *(cell for host in summary.hosts for cell in by_host[host])] for names, by_host in cells.items()]
    note = "A ratio is to the baseline on the same host. One marked ? is unclear: it may be noise."
    if any(result.is_doubtful for result in summary.results):
        note += " A figure marked ! has a warning about its numbers."
    return Table("Throughput by host", columns, rows, [note]).without("")


def throughput_table(results: list[BenchmarkResult]) -> Table:
    columns = [*CELL_COLUMNS, Column("tps", "tps", read=attrgetter("tps.mean"))]
    columns += [Column(key, key, read=attrgetter(f"tps.{key}")) for key in ("low", "high")]
    columns.append(Column("latency_ms", "latency\nms"))
    if common_unit(results) == "NOTIFY":
        per_second, per_transaction = RATE_COLUMNS
        columns += [replace(per_second, read=attrgetter("notify_rate")), per_transaction]
    note = "Low to high is the 95% interval of the mean. It includes the machine's drift, which a verdict does not."
    notes = [note] if any(result.block_tps for result in results) else []
    return table_of("Throughput", results, columns, *notes, *traced_notes(results))


def traced_notes(results: list[BenchmarkResult]) -> list[str]:
    """Say so if figures that are usually of the untraced server come from the traced windows."""
    is_traced = any(result.passes and not result.block_tps for result in results)
    return ["Where there was no timing pass, these figures are of all traced windows together."] if is_traced else []


def _ratio_cells(result: BenchmarkResult, summary: BenchmarkSummary) -> tuple[Value, str]:
    """Return the ratio to the baseline's tps, and a mark if the difference may be noise."""
    comparison = comparison_of(result, summary.comparisons)
    if not (comparison and comparison.is_about_tps):
        return "", ""
    if comparison.withheld:
        return "invalid" if comparison.verdict == "invalid" else None, ""
    return comparison.ratio, "?" if comparison.verdict == "unclear" else ""


def received_text(result: BenchmarkResult) -> Value:
    """Give a count of what went wrong, because a percentage could round to 100%."""
    delivery = result.delivery
    if any(notice.id == "nothing-received" for notice in result.warnings):
        return "none"
    if delivery.received is None or delivery.received == delivery.expected == 0:
        return ""
    if delivery.lost or delivery.duplicated:
        return f"{delivery.lost:,} lost" if delivery.lost else f"{delivery.duplicated:,} extra"
    return None if delivery.expected is None else "all"
