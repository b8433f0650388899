"""Who sends what to whom on a live server."""

from collections.abc import Sequence

from pgdrill.live.activity.traffic import Application, Channel, Listener
from pgdrill.live.summary import LiveSummary
from pgdrill.tables import Column, Table, Value

_ROWS = 10
_NAMED = 2
_FEW_SESSIONS = 0.05


def load_table(summary: LiveSummary) -> Table:
    rows: list[list[Value]] = [[name, value] for name, value in summary.figures.labelled().items() if value is not None]
    note = "Commits are counted by transaction ids, so they are those that write or notify."
    return Table("The load", [Column("quantity", ""), Column("value", "")], rows, [note])


def channels_table(channels: Sequence[Channel]) -> Table:
    columns = [
        Column("name", "channel"),
        Column("notifies_per_second", "NOTIFY\nper s"),
        Column("deliveries_per_second", "deliv.\nper s"),
        Column("payload_bytes", "payload\nbytes", ",.0f"),
        Column("listeners", "listeners\nseen"),
        Column("senders", "senders"),
    ]
    rows: list[list[Value]] = [
        [
            one.name,
            one.notifies_per_second,
            one.deliveries_per_second,
            "" if one.notifies_per_second == 0 else one.payload_bytes,
            one.listeners,
            _few([who.application or f"user {who.user}" for who in one.senders]),
        ]
        for one in channels
    ]
    return _first("Channels", columns, rows)


def listeners_table(listeners: Sequence[Listener]) -> Table:
    columns = [
        Column("pid", "pid", "d"),
        Column("application", "application"),
        Column("channels", "channels"),
        Column("deliveries_per_second", "deliv.\nper s"),
        Column("late_seconds", "late\ns", ",.1f"),
        Column("behind_bytes", "behind\nbytes"),
    ]
    rows: list[list[Value]] = [
        [one.pid, one.application, _few(one.channels), one.deliveries_per_second, one.late_seconds, one.behind_bytes]
        for one in listeners
    ]
    table = _first("Listeners, the latest first", columns, rows)
    if any(one.late_seconds is not None for one in listeners):
        table.notes.append("Late is the greatest age of a listener's place in the queue. Behind is as of the end.")
    return table


def applications_table(applications: Sequence[Application]) -> Table:
    columns = [
        *(Column(key, key) for key in ("application", "user", "database", "client")),
        Column("sessions", "ses-\nsions"),
        Column("notifies_per_second", "NOTIFY\nper s"),
        Column("largest_transaction", "most\nin a tx"),
        Column("event", "mostly in"),
    ]
    rows: list[list[Value]] = [
        [
            *(one.application, one.user, one.database, one.client),
            *(one.sessions, one.notifies_per_second, one.largest_transaction),
            next((event for event, sessions in one.waiting.items() if sessions >= _FEW_SESSIONS), ""),
        ]
        for one in applications
    ]
    return _first("Applications that listened or worked", columns, rows)


def _few(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_NAMED]) + (", ..." if distinct[_NAMED:] else "")


def _first(title: str, columns: list[Column], rows: list[list[Value]]) -> Table:
    notes = [f"The first {_ROWS} of {len(rows):,}. The JSON has more."] if rows[_ROWS:] else []
    return Table(title, columns, rows[:_ROWS], notes)
