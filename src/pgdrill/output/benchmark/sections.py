"""The tables of a benchmark in order, and those of what listeners received."""

from operator import attrgetter

from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.bill.tables import bill_tables
from pgdrill.instruments.tables import CELL_COLUMNS, Section, cell_names, spread_cells, spread_columns
from pgdrill.output.benchmark.limits import limit_tables
from pgdrill.output.benchmark.overview import hosts_table, overview, throughput_table, traced_notes
from pgdrill.output.benchmark.rehearsal import rehearsal_tables
from pgdrill.output.benchmark.scaling import scaling_tables
from pgdrill.output.benchmark.sweeps import sweep_tables
from pgdrill.output.benchmark.verdict_tables import verdict_tables
from pgdrill.output.result_tables import capture_quality, instrument_sections
from pgdrill.tables import Column, Table, Value, table_of


def benchmark_sections(summary: BenchmarkSummary) -> list[Section]:
    results, verdicts = summary.results, verdict_tables(summary.comparisons)
    main_sections, detail_sections = instrument_sections(results)
    return [
        Section("rehearsal", rehearsal_tables(summary.rehearsal) if summary.rehearsal else []),
        Section("hosts", [hosts_table(summary)] if summary.hosts else [], is_result=True, is_brief=True),
        Section("overview", [overview(summary)], is_result=True),
        Section("verdicts", verdicts[:1]),
        Section("costs", verdicts[1:]),
        Section("limits", limit_tables(results), is_result=True),
        Section("transactions", [_transactions_table(results)], is_result=True),
        Section("groups", [_groups_table(results)], is_result=True, is_brief=True),
        Section("studies", study_tables(summary), is_result=True, is_brief=True),
        *main_sections,
        Section("bill", bill_tables(results)),
        Section("throughput", [throughput_table(results)]),
        Section("delivery", [_delivery_table(results), _commit_latency_table(results)]),
        Section("latency", [_receipt_latency_table(results)]),
        *detail_sections,
        Section("quality", [capture_quality(results)]),
    ]


def study_tables(summary: BenchmarkSummary) -> list[Table]:
    studies = [*map(sweep_tables, summary.sweeps), *map(scaling_tables, summary.scaling)]
    return [table for tables in studies for table in tables]


def _transactions_table(results: list[BenchmarkResult]) -> Table:
    titles = {"p50": "p50", "p99": "p99", "p999": "p99.9", "max": "longest", "block_max": "block's\nlongest"}
    columns = [
        Column(f"{key}_us", title, read=attrgetter(f"transaction_latency.{key}_us")) for key, title in titles.items()
    ]
    timed = [result for result in results if result.transaction_latency]
    note = "The last column is the geometric mean of each block's longest transaction."
    return table_of("Latency of a transaction, in us", timed, [*CELL_COLUMNS, *columns], note)


def _delivery_table(results: list[BenchmarkResult]) -> Table:
    def column(key: str, title: str, spec: str = "") -> Column:
        return Column(key, title, spec, attrgetter(f"delivery.{key}"))

    columns = [*CELL_COLUMNS, *(column(key, key) for key in ("expected", "received", "backlog"))]
    columns += [column("drain_seconds", "drain\ns"), column("lost", "lost"), column("duplicated", "dupl.")]
    counted = [result for result in results if result.delivery.received is not None]
    notifying = [result for result in counted if result.delivery.received or result.notifications_per_second]
    note = "Backlog is what had yet to arrive when pgbench ended; drain is the longest wait for it."
    return table_of("Delivery", notifying, columns, note)


def _commit_latency_table(results: list[BenchmarkResult]) -> Table:
    columns = [*CELL_COLUMNS, *spread_columns("receipts\ntimed"), Column("out_of_order", "out of\norder")]
    rows: list[list[Value]] = [
        [*cell_names(result), *spread_cells(result.delivery.latency), result.delivery.out_of_order]
        for result in results
        if result.delivery.latency and result.delivery.latency_from == "commit"
    ]
    return Table("From commit to receipt", columns, rows, traced_notes(results))


def _receipt_latency_table(results: list[BenchmarkResult]) -> Table:
    columns = [*CELL_COLUMNS, *spread_columns("receipts\ntimed")]
    rows: list[list[Value]] = [
        [*cell_names(result), *spread_cells(result.delivery.latency)]
        for result in results
        if result.delivery.latency and result.delivery.latency_from == "transaction start"
    ]
    return Table("From the start of the sender's transaction to receipt", columns, rows, traced_notes(results))


def _groups_table(results: list[BenchmarkResult]) -> Table:
    columns = [*CELL_COLUMNS, Column("group", "group"), Column("listeners", "size"), Column("received", "received")]
    columns += [Column("lost", "lost"), Column("p50_us", "p50\nus"), Column("p99_us", "p99\nus")]
    rows: list[list[Value]] = []
    for result in results:
        for group in result.delivery.groups:
            missing = None if group.received else ""
            latency = (group.latency.p50_us, group.latency.p99_us) if group.latency else (missing, missing)
            counts = group.listeners, group.received, group.lost
            rows.append([*cell_names(result), group.name or "(no name)", *counts, *latency])
    return Table("Delivery and its latency, by group of listeners", columns, rows)
