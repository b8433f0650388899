"""The tables of a live server over time: its waits, the commit lock's holders, the queue, and stuck sessions."""

from pgdrill.live.activity.view import Queue, ServerActivity
from pgdrill.tables import Column, Table, Value, table_of

_EVENT_COLUMNS = 3
_MAX_ROWS = 10


def live_tables(view: ServerActivity) -> list[Table]:
    tables = [_over_time(view), _holders(view), _queue(view.queue) if view.queue else None, _stuck(view)]
    return [table for table in tables if table and table.rows]


def _over_time(view: ServerActivity) -> Table:
    def sessions_in(key: str, title: str, events: list[str]) -> Column:
        return Column(key, title, ".1f", lambda period: float(sum(period.sessions.get(event, 0) for event in events)))

    columns = [
        Column("time", "time\nUTC", read=lambda period: period.time[11:19]),
        Column("second", "second", ".1f", lambda period: period.start),
        *(sessions_in(event, event.replace("/", "/\n"), [event]) for event in view.events[:_EVENT_COLUMNS]),
        sessions_in("other_events", "other\nevents", view.events[_EVENT_COLUMNS:]),
        Column("commit_lock_waiters", "commit\nlock", ".1f", lambda period: period.lock_waiters),
        Column("peak_waiters", "its\npeak"),
        Column("commits_per_second", "commits\nper s", ",.0f"),
    ]
    note = f"Averages of {view.looks} samples of pg_stat_activity and pg_locks. A short pile-up has its own row."
    return table_of("Sessions by wait event, over time", view.periods, columns, note)


def _holders(view: ServerActivity) -> Table:
    columns = [
        Column("pid", "pid", "d"),
        Column("share", "share of\nlooks", ".1%"),
        Column("waiters", "sessions\nbehind it", ".1f"),
        Column("event", "mostly in"),
        Column("application", "application"),
    ]
    return _shortened(table_of("Who held the commit lock while others waited", view.holders, columns))


def _queue(queue: Queue) -> Table:
    trend = "held back" if queue.held_back else "not rising"
    outlook: list[Value] = ["rising", queue.seconds_to_full or ""] if queue.growth else [trend, ""]
    columns = [
        Column("first", "at first", ".4%"),
        Column("peak", "peak", ".4%"),
        Column("last", "at last", ".4%"),
        Column("trend", "trend"),
        Column("seconds_to_full", "seconds\nuntil full"),
    ]
    return Table("Use of the notification queue", columns, [[queue.first, queue.peak, queue.last, *outlook]])


def _stuck(view: ServerActivity) -> Table:
    otherwise = "no" if view.all_listeners_known else "unknown"
    columns = [
        Column("pid", "pid", "d"),
        Column("listening", "listening", read=lambda session: "yes" if session.listening else otherwise),
        Column("state", "state"),
        Column("event", "wait event"),
        Column("seconds", "for\nseconds", ",.0f"),
    ]
    note = "A session cannot read the queue while it is in a transaction, or blocked on its client."
    return _shortened(table_of("Stuck sessions", view.stuck, columns, note))


def _shortened(table: Table) -> Table:
    notes = [f"The first {_MAX_ROWS} of {len(table.rows)} sessions."] if len(table.rows) > _MAX_ROWS else []
    return Table(table.title, table.columns, table.rows[:_MAX_ROWS], table.notes + notes)
