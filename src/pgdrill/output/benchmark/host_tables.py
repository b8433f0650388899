"""A run on many hosts, with the hosts side by side."""

from msgspec.structs import replace

from pgdrill.instruments.result import Summary
from pgdrill.output.result_tables import doubtful, ratio_cells
from pgdrill.runs.names import workload_label
from pgdrill.runs.schema import HOST, Host, Manifest
from pgdrill.tables import Column, Table, Value


def by_host(manifest: Manifest) -> dict[str, Manifest]:
    """The manifest as each host that has answered would have it. A run on one machine has one, with no name."""
    if not manifest.parts:
        return {"": manifest}
    hosts: dict[str, Manifest] = {}
    for part in (part for part in manifest.parts if part.host):
        earlier = hosts[part.name].builds if part.name in hosts else []
        builds = [*earlier, *(build for build in part.builds if build not in earlier)]
        hosts[part.name] = replace(manifest, host=part.host, builds=builds, tools=part.tools)
    return hosts


def cpu_settings(host: Host) -> dict[str, str]:
    """Those that the kernel told, by their names."""
    switches = {"SMT": host.smt, "boost": host.boost}
    settings = {name: "on" if value else "off" for name, value in switches.items() if value is not None}
    if host.governor:
        settings["governor"] = host.governor
    return settings


def hosts_table(summary: Summary) -> Table:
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
        judged: list[Value] = [ratio, f"{mark}!" if doubtful(result) else mark]
        cells.setdefault((label, result.build), {})[result.params.get(HOST, "")] = [result.tps.mean, *judged]
    rows: list[list[Value]] = [
        [*row, *(value for host in summary.hosts for value in its.get(host, ["", "", ""]))]
        for row, its in cells.items()
    ]
    note = "A ratio is to the baseline on the same host. One marked ? is unclear: it may be noise."
    note += " A figure marked ! has a warning about its numbers." * any(map(doubtful, summary.results))
    return Table("Throughput by host", columns, rows, [note]).without("")
