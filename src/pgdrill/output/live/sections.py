"""The tables of a live server in order, and those that say who sends what to whom."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pgdrill.instruments.bill.tables import bill_tables
from pgdrill.instruments.tables import CELL_COLUMNS, Section
from pgdrill.live.activity.traffic import Application, Channel, Listener
from pgdrill.live.results import KeyFigures, LiveResult
from pgdrill.live.summary import LiveSummary
from pgdrill.output import result_tables
from pgdrill.output.live.time_tables import live_tables
from pgdrill.tables import Column, Table, Value, table_of

_MAX_ROWS = 10
_MAX_NAMES = 2  # in a cell
_MIN_MEAN_WAITERS = 0.05
_TPS = Column("tps", "tps", read=lambda result: result.tps.mean)


def live_sections(summary: LiveSummary) -> list[Section]:
    """Return the sections without their empty columns, of which SQL alone leaves many."""
    result, view = summary.result, summary.view
    main_sections, detail_sections = result_tables.instrument_sections([result])
    sections = [
        Section("load", [_load(summary.figures), _applications(view.applications)], is_result=True, is_brief=True),
        Section("channels", [_channels(result.channels)], is_result=True, is_brief=True),
        Section("listeners", [_listeners(result.listeners)], is_result=True, is_brief=True),
        Section("live", live_tables(view), is_result=True, is_brief=True),
        Section("overview", [_overview(result)], is_result=True),
        *main_sections,
        Section("bill", [_measured_rows(table) for table in bill_tables([result])]),
        Section("throughput", [table_of("Throughput", [result], [*CELL_COLUMNS, _TPS, *result_tables.RATE_COLUMNS])]),
        *detail_sections,
        Section("quality", [result_tables.capture_quality([result])]),
    ]
    return [replace(section, tables=[table.without(None, "") for table in section.tables]) for section in sections]


def _load(figures: KeyFigures) -> Table:
    rows: list[list[Value]] = [[name, value] for name, value in figures.labelled.items() if value is not None]
    note = "Commits are counted by transaction ids, so they are those that write or notify."
    return Table("The load", [Column("quantity", ""), Column("value", "")], rows, [note])


def _applications(applications: Sequence[Application]) -> Table:
    def main_event(application: Application) -> str:
        return next((event for event, sessions in application.waiting.items() if sessions >= _MIN_MEAN_WAITERS), "")

    columns = [
        *(Column(key, key) for key in ("application", "user", "database", "client")),
        Column("sessions", "ses-\nsions"),
        Column("notifies_per_second", "NOTIFY\nper s"),
        Column("largest_transaction", "most\nin a tx"),
        Column("event", "mostly in", read=main_event),
    ]
    return _first_rows("Applications that listened or worked", applications, columns)


def _channels(channels: Sequence[Channel]) -> Table:
    def payload_bytes(channel: Channel) -> Value:
        return "" if channel.notifies_per_second == 0 else channel.payload_bytes

    def senders(channel: Channel) -> str:
        return _first_names(who.application or f"user {who.user}" for who in channel.senders)

    columns = [
        Column("name", "channel"),
        Column("notifies_per_second", "NOTIFY\nper s"),
        Column("deliveries_per_second", "deliv.\nper s"),
        Column("payload_bytes", "payload\nbytes", ",.0f", payload_bytes),
        Column("listeners", "listeners\nseen"),
        Column("senders", "senders", read=senders),
    ]
    return _first_rows("Channels", channels, columns)


def _listeners(listeners: Sequence[Listener]) -> Table:
    columns = [
        Column("pid", "pid", "d"),
        Column("application", "application"),
        Column("channels", "channels", read=lambda listener: _first_names(listener.channels)),
        Column("deliveries_per_second", "deliv.\nper s"),
        Column("late_seconds", "late\ns", ",.1f"),
        Column("behind_bytes", "behind\nbytes"),
    ]
    table = _first_rows("Listeners, the latest first", listeners, columns)
    if any(listener.late_seconds is not None for listener in listeners):
        table.notes.append("Late is the greatest age of a listener's place in the queue. Behind is as of the end.")
    return table


def _overview(result: LiveResult) -> Table:
    note = "CPU time that NOTIFY causes, kill() calls, SIGUSR1 and SIGURG are per NOTIFY."
    note += result_tables.doubt_note([result])
    columns = [*CELL_COLUMNS, _TPS, *result_tables.COST_COLUMNS]
    row = [*result_tables.marked_names(result), result.tps.mean, *result_tables.cost_cells(result)]
    return Table("Throughput, and the cost of one NOTIFY", columns, [row], [note])


def _measured_rows(bill: Table) -> Table:
    note = "The CPU time is what NOTIFY causes. The counts include the server's other work."
    return replace(bill, rows=[row for row in bill.rows if row[-1] is not None], notes=[*bill.notes, note])


def _first_names(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_MAX_NAMES]) + (", ..." if len(distinct) > _MAX_NAMES else "")


def _first_rows(title: str, items: Sequence[object], columns: list[Column]) -> Table:
    notes = [f"The first {_MAX_ROWS} of {len(items):,}. The JSON has more."] if len(items) > _MAX_ROWS else []
    return table_of(title, items[:_MAX_ROWS], columns, *notes)
