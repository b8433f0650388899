"""The tables of a live server, in order."""

from dataclasses import replace

from pgdrill.instruments.bill.tables import bill_tables
from pgdrill.instruments.tables import CELL_COLUMNS, Section, cell_names
from pgdrill.live.results import LiveResult
from pgdrill.live.summary import LiveSummary
from pgdrill.output.live.time_tables import live_tables
from pgdrill.output.live.traffic_tables import applications_table, channels_table, listeners_table, load_table
from pgdrill.output.result_tables import (
    COST_COLUMNS,
    RATE_COLUMNS,
    capture_quality,
    cost_cells,
    doubt_note,
    instrument_sections,
    marked_names,
)
from pgdrill.tables import Column, Table


def live_sections(summary: LiveSummary) -> list[Section]:
    """Columns that hold no number are left out, since SQL alone cannot fill many of them."""
    result, view = summary.result, summary.view
    main_sections, detail_sections = instrument_sections([result])
    sections = [
        Section("load", [load_table(summary), applications_table(view.applications)], is_result=True, is_brief=True),
        Section("channels", [channels_table(result.channels)], is_result=True, is_brief=True),
        Section("listeners", [listeners_table(result.listeners)], is_result=True, is_brief=True),
        Section("live", live_tables(view), is_result=True, is_brief=True),
        Section("overview", [_overview(result)], is_result=True),
        *main_sections,
        Section("bill", [_measured_rows(table) for table in bill_tables([result])]),
        Section("throughput", [_throughput(result)]),
        *detail_sections,
        Section("quality", [capture_quality([result])]),
    ]
    return [replace(section, tables=[table.without(None, "") for table in section.tables]) for section in sections]


def _overview(result: LiveResult) -> Table:
    columns = [*CELL_COLUMNS, Column("tps", "tps"), *COST_COLUMNS]
    note = "CPU time that NOTIFY causes, kill() calls, SIGUSR1 and SIGURG are per NOTIFY." + doubt_note([result])
    row = [*marked_names(result), result.tps.mean, *cost_cells(result)]
    return Table("Throughput, and the cost of one NOTIFY", columns, [row], [note])


def _measured_rows(bill: Table) -> Table:
    note = "The CPU time is what NOTIFY causes. The counts include the server's other work."
    return replace(bill, rows=[row for row in bill.rows if row[-1] is not None], notes=[*bill.notes, note])


def _throughput(result: LiveResult) -> Table:
    rates = [result.tps.mean, result.notifications_per_second, result.notifications_per_transaction]
    return Table("Throughput", [*CELL_COLUMNS, Column("tps", "tps"), *RATE_COLUMNS], [[*cell_names(result), *rates]])
