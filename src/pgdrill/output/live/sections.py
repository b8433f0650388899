"""The tables of a live server, in order."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pgdrill.instruments.bill.tables import bill_tables
from pgdrill.instruments.tables import CELL_COLUMNS, Section, shown_sessions
from pgdrill.instruments.waits.commit_lock import COMMIT_LOCK_NOTE
from pgdrill.live.activity.queue import Queue, queue_percent
from pgdrill.live.activity.traffic import Application, Channel, Listener
from pgdrill.live.activity.view import Period, ServerActivity
from pgdrill.live.results import LiveResult
from pgdrill.live.summary import LiveSummary
from pgdrill.output import result_tables
from pgdrill.output.live.host import host_tables
from pgdrill.system.durations import duration, rough_duration
from pgdrill.tables import Column, Table, Value, table_of

_MAX_ROWS = 10
_EVENT_COLUMNS = 3
_MAX_NAMES = 2  # in a cell
_CUT, _SESSIONS_CUT = "The first {} of {:,}. The JSON has more.", "The first {} of {} sessions."
_TPS = Column("tps", "tps", read=lambda result: result.tps.mean)


def live_sections(summary: LiveSummary) -> list[Section]:
    """Return the sections without their empty columns, of which SQL alone leaves many."""
    result, view = summary.result, summary.view
    main_sections, detail_sections = result_tables.instrument_sections([result])
    sections = [
        Section("load", [_load(summary), _applications(view.applications)], is_result=True, is_brief=True),
        Section("host", host_tables(summary), is_result=True, is_brief=True),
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


def _load(summary: LiveSummary) -> Table:
    rows: list[list[Value]] = [[name, value] for name, value in summary.figures.labelled.items() if value is not None]
    note = "Commits are counted by transaction ids, so they are those that write or notify."
    if counted := summary.view.rates.counted_seconds:
        note += (
            f" They cover all {duration(max(1, counted, summary.evidence.seconds))}. NOTIFY, deliveries and LISTEN "
            f"cover the {duration(max(1, counted))} in which probes could count them, when the load may have differed."
        )
    return Table("The load", [Column("quantity", ""), Column("value", "")], rows, [note])


def _applications(applications: Sequence[Application]) -> Table:
    columns = [
        Column("application", "application", read=_application),
        *(Column(key, key) for key in ("user", "database")),
        Column("client", "client", read=lambda application: _client(application, application.ports)),
        Column("sessions", "ses-\nsions"),
        Column("notifies_per_second", "NOTIFY\nper s"),
        Column("largest_transaction", "most\nin a tx"),
        Column("event", "mostly in", read=lambda application: application.mostly_in or ""),
    ]
    return _first_rows("Applications that listened or worked", applications, columns)


def _channels(channels: Sequence[Channel]) -> Table:
    def payload_bytes(channel: Channel) -> Value:
        return "" if channel.notifies_per_second == 0 else channel.payload_bytes

    def senders(channel: Channel) -> str:
        return _first_names(who.label for who in channel.senders)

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
        Column(
            "application",
            "application",
            read=lambda listener: _application(listener) or _client(listener, [listener.port]),
        ),
        Column("channels", "channels", read=lambda listener: _first_names(listener.channels)),
        Column("deliveries_per_second", "deliv.\nper s"),
        Column("late_seconds", "late", write=lambda seconds: duration(seconds, 1)),
        Column("behind_bytes", "behind\nkB", write=lambda count: f"{count / 1000:,.0f}"),
    ]
    table = _first_rows("Listeners, the latest first", listeners, columns)
    if any(listener.late_seconds is not None for listener in listeners):
        table.notes.append("Late is the greatest age of a listener's place in the queue. Behind is as of the end.")
    return table


def live_tables(view: ServerActivity) -> list[Table]:
    tables = [_over_time(view), _holders(view), _queue(view.queue) if view.queue else None, _stuck(view)]
    return [table for table in tables if table and table.rows]


def _over_time(view: ServerActivity) -> Table:
    def sessions_in(key: str, title: str, events: list[str]) -> Column:
        def read(period: Period) -> float:
            return shown_sessions(float(sum(period.other_sessions.get(event, 0) for event in events)))

        return Column(key, title, read=read)

    columns = [
        Column("time", "time\nUTC", read=lambda period: period.time[11:19]),
        Column("second", "second", ".1f", lambda period: period.start),
        Column("commit_lock_waiters", "commit\nlock", read=lambda period: shown_sessions(period.lock_waiters)),
        Column("peak_waiters", "its\npeak"),
        *(sessions_in(event, event.replace("/", "/\n"), [event]) for event in view.other_events[:_EVENT_COLUMNS]),
        sessions_in("other_events", "other\nevents", view.other_events[_EVENT_COLUMNS:]),
        Column("commits_per_second", "commits\nper s", ",.0f"),
    ]
    note = f"Averages of {view.looks} samples of pg_stat_activity and pg_locks. A short pile-up has its own row."
    if any(period.peak_waiters for period in view.periods):
        note += f" {COMMIT_LOCK_NOTE}"
    return table_of("Sessions by wait event, over time", view.periods, columns, note)


def _holders(view: ServerActivity) -> Table:
    columns = [
        Column("pid", "pid", "d"),
        Column("share", "share of\nsamples", ".0%"),
        Column("waiters", "sessions\nbehind it", read=lambda holder: shown_sessions(holder.waiters)),
        Column("event", "most often in"),
        Column("application", "application"),
    ]
    return _first_rows("Who held the commit lock while others waited", view.holders, columns, if_cut=_SESSIONS_CUT)


def _queue(queue: Queue) -> Table:
    columns = [
        Column("first", "at first", write=queue_percent),
        Column("peak", "peak", write=queue_percent),
        Column("last", "at last", write=queue_percent),
        Column("trend", "trend"),
        Column("seconds_to_full", "full in\nabout", write=rough_duration),
    ]
    seconds_left: Value = (queue.seconds_to_full or "") if queue.growth else ""
    row: list[Value] = [queue.first, queue.peak, queue.last, queue.trend, seconds_left]
    return Table("Use of the notification queue", columns, [row])


def _stuck(view: ServerActivity) -> Table:
    otherwise = "no" if view.all_listeners_known else "unknown"
    columns = [
        Column("pid", "pid", "d"),
        Column("listening", "listening", read=lambda session: "yes" if session.listening else otherwise),
        Column("state", "state"),
        Column("event", "wait event"),
        Column("seconds", "for", write=duration),
    ]
    note = "A session cannot read the queue while it is in a transaction, or blocked on its client."
    return _first_rows("Stuck sessions", view.stuck, columns, note, if_cut=_SESSIONS_CUT)


def _overview(result: LiveResult) -> Table:
    note = "CPU time that NOTIFY causes, kill() calls, SIGUSR1 and SIGURG are per NOTIFY."
    note += result_tables.doubt_note([result])
    columns = [*CELL_COLUMNS, _TPS, *result_tables.COST_COLUMNS]
    row = [*result_tables.marked_names(result), result.tps.mean, *result_tables.cost_cells(result)]
    return Table("Throughput, and the cost of one NOTIFY", columns, [row], [note])


def _measured_rows(bill: Table) -> Table:
    note = "The CPU time is what NOTIFY causes. The counts include the server's other work."
    return replace(bill, rows=[row for row in bill.rows if row[-1] is not None], notes=[*bill.notes, note])


def _application(row: Application | Listener) -> str:
    """A program's name is in brackets, since the server does not know it."""
    return row.application or (f"[{row.program}]" if row.program else "")


def _client(row: Application | Listener, ports: Sequence[int | None]) -> str:
    """An application with no name has to be found by a port."""
    if row.application or not any(ports):
        return row.client
    address = f"[{row.client}]" if ":" in row.client else row.client
    return f"{address}:{ports[0]}" + (", ..." if len(ports) > 1 else "")


def _first_names(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_MAX_NAMES]) + (", ..." if len(distinct) > _MAX_NAMES else "")


def _first_rows(title: str, items: Sequence[object], columns: list[Column], *notes: str, if_cut: str = _CUT) -> Table:
    if len(items) > _MAX_ROWS:
        notes += (if_cut.format(_MAX_ROWS, len(items)),)
    return table_of(title, items[:_MAX_ROWS], columns, *notes)
