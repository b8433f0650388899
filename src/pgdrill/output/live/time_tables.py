"""The tables that only an attach has."""

from pgdrill.live.activity.view import Live, Queue
from pgdrill.tables import Column, Table, Value

_EVENT_COLUMNS = 3
_ROWS = 10
_LISTENING = {True: "yes", False: "no", None: "unknown"}


def live_tables(live: Live) -> list[Table]:
    """A table with nothing to show is left out."""
    tables = [_over_time(live), _holders(live), *([_queue(live.queue)] if live.queue else []), _stuck(live)]
    return [table for table in tables if table.rows]


def _over_time(live: Live) -> Table:
    shown, rest = live.events[:_EVENT_COLUMNS], live.events[_EVENT_COLUMNS:]
    columns = [
        Column("time", "time\nUTC"),
        Column("second", "second", ".1f"),
        *(Column(event, event.replace("/", "/\n"), ".1f") for event in shown),
        Column("other_events", "other\nevents", ".1f"),
        Column("commit_lock_waiters", "commit\nlock", ".1f"),
        Column("peak_waiters", "its\npeak"),
        Column("commits_per_second", "commits\nper s", ",.0f"),
    ]
    rows: list[list[Value]] = [
        [
            period.time[11:19],
            period.start,
            *(period.sessions.get(event, 0.0) for event in shown),
            float(sum(period.sessions.get(event, 0) for event in rest)),
            period.lock_waiters,
            period.peak_waiters,
            period.commits_per_second,
        ]
        for period in live.periods
    ]
    note = f"Averages of {live.looks} samples of pg_stat_activity and pg_locks. A short pile-up has its own row."
    return Table("Sessions by wait event, over time", columns, rows, [note])


def _holders(live: Live) -> Table:
    columns = [
        Column("pid", "pid", "d"),
        Column("share", "share of\nlooks", ".1%"),
        Column("waiters", "sessions\nbehind it", ".1f"),
        Column("event", "mostly in"),
        Column("application", "application"),
    ]
    rows: list[list[Value]] = [[h.pid, h.share, h.waiters, h.event, h.application] for h in live.holders[:_ROWS]]
    return Table("Who held the commit lock while others waited", columns, rows, _left_out(len(live.holders)))


def _queue(queue: Queue) -> Table:
    columns = [
        Column("first", "at first", ".4%"),
        Column("peak", "peak", ".4%"),
        Column("last", "at last", ".4%"),
        Column("trend", "trend"),
        Column("seconds_to_full", "seconds\nuntil full"),
    ]
    trend = "rising" if queue.growth else "held back" if queue.held_back else "not rising"
    rows: list[list[Value]] = [[queue.first, queue.peak, queue.last, trend, queue.seconds_to_full or ""]]
    return Table("Use of the notification queue", columns, rows)


def _stuck(live: Live) -> Table:
    columns = [
        Column("pid", "pid", "d"),
        Column("listening", "listening"),
        Column("state", "state"),
        Column("event", "wait event"),
        Column("seconds", "for\nseconds", ",.0f"),
    ]
    rows: list[list[Value]] = [
        [s.pid, _LISTENING[s.listening or (False if live.all_listeners_known else None)], s.state, s.event, s.seconds]
        for s in live.stuck[:_ROWS]
    ]
    note = "A session cannot read the queue while it is in a transaction, or blocked on its client."
    return Table("Stuck sessions", columns, rows, [note, *_left_out(len(live.stuck))])


def _left_out(total: int) -> list[str]:
    return [f"The first {_ROWS} of {total} sessions."] if total > _ROWS else []
