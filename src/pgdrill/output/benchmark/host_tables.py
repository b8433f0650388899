"""A run on many hosts, with the hosts side by side."""

from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.output.benchmark.overview import ratio_cells
from pgdrill.runs.names import workload_label
from pgdrill.runs.schema import HOST
from pgdrill.tables import Column, Table, Value


def hosts_table(summary: BenchmarkSummary) -> Table:
    """It has no rows for a run on one machine."""
    columns = [Column("scenario", "scenario"), Column("build", "build")]
    for host in summary.hosts:
        columns += [
            Column(f"{host}_tps", f"{host}\ntps"),
            Column(f"{host}_ratio", "ratio", ".2f"),
            Column(f"{host}_unclear", ""),
        ]
    ratios = {(one.scenario, *one.params.items(), one.other): one for one in summary.comparisons if one.is_about_tps}
    cells: dict[tuple[str, str], dict[str, list[Value]]] = {}
    for result in summary.results if summary.hosts else []:
        label = workload_label(result.scenario, {key: value for key, value in result.params.items() if key != HOST})
        one = ratios.get((result.scenario, *result.params.items(), result.build))
        ratio, mark = ratio_cells(one)
        judged: list[Value] = [ratio, f"{mark}!" if result.is_doubtful else mark]
        cells.setdefault((label, result.build), {})[result.params.get(HOST, "")] = [result.tps.mean, *judged]
    rows: list[list[Value]] = [
        [*row, *(value for host in summary.hosts for value in its.get(host, ["", "", ""]))]
        for row, its in cells.items()
    ]
    note = "A ratio is to the baseline on the same host. One marked ? is unclear: it may be noise."
    note += " A figure marked ! has a warning about its numbers." * any(
        result.is_doubtful for result in summary.results
    )
    return Table("Throughput by host", columns, rows, [note]).without("")
