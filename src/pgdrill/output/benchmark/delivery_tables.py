"""The tables of what listeners received, and when."""

from collections.abc import Sequence

from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.instruments.tables import CELL_COLUMNS, cell_names, spread_cells, spread_columns
from pgdrill.tables import Column, Table, Value


def delivery(results: Sequence[BenchmarkResult]) -> Table:
    columns = [
        *CELL_COLUMNS,
        *(Column(key, key) for key in ("expected", "received", "backlog")),
        Column("drain_seconds", "drain\ns", ".3f"),
        Column("lost", "lost"),
        Column("duplicated", "dupl."),
    ]
    rows: list[list[Value]] = [
        [*cell_names(r), d.expected, d.received, d.backlog, d.drain_seconds, d.lost, d.duplicated]
        for r in results
        if (d := r.delivery).received is not None and (d.received or r.notifications_per_second)
    ]
    note = "Backlog is what had yet to arrive when pgbench ended; drain is the longest wait for it."
    return Table("Delivery", columns, rows, [note])


def ordering(results: Sequence[BenchmarkResult]) -> Table:
    columns = [*CELL_COLUMNS, *spread_columns("receipts"), Column("out_of_order", "out of\norder")]
    rows: list[list[Value]] = [
        [*cell_names(r), *spread_cells(d.latency), d.out_of_order]
        for r in results
        if (d := r.delivery).latency and d.latency_from == "commit"
    ]
    return Table("From commit to receipt", columns, rows)


def latency(results: Sequence[BenchmarkResult]) -> Table:
    rows: list[list[Value]] = [
        [*cell_names(r), *spread_cells(d.latency)]
        for r in results
        if (d := r.delivery).latency and d.latency_from == "transaction start"
    ]
    return Table(
        "From the start of the sender's transaction to receipt", [*CELL_COLUMNS, *spread_columns("receipts")], rows
    )


def groups(results: Sequence[BenchmarkResult]) -> Table:
    columns = [
        *CELL_COLUMNS,
        Column("group", "group"),
        Column("listeners", "size"),
        *(Column(key, key) for key in ("received", "lost")),
        *(Column(f"{key}_us", f"{key}\nus") for key in ("p50", "p99")),
    ]
    rows: list[list[Value]] = [
        [
            *cell_names(r),
            group.name or "(no name)",
            group.listeners,
            group.received,
            group.lost,
            *((group.latency.p50_us, group.latency.p99_us) if group.latency else [None if group.received else ""] * 2),
        ]
        for r in results
        for group in r.delivery.groups
    ]
    return Table("Delivery and its latency, by group of listeners", columns, rows)
