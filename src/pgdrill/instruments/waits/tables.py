"""The tables of wait events, and of the waits for the commit lock and for a CPU."""

from collections.abc import Callable, Iterator, Sequence

from pgdrill.instruments.result import Result
from pgdrill.instruments.spread import Spread
from pgdrill.instruments.tables import (
    CELL_COLUMNS,
    Section,
    role_name,
    shown_sessions,
    spread_cells,
    spread_columns,
    tps_change,
)
from pgdrill.instruments.waits.commit_lock import COMMIT_LOCK, COMMIT_LOCK_NOTE
from pgdrill.instruments.waits.summary import WAITS, Waits, WaitShare
from pgdrill.tables import Column, Table, Value

_MIN_SESSIONS = 0.05


def wait_sections(results: Sequence[Result]) -> Iterator[Section]:
    lock_times = [
        _durations("Wait for the commit lock", results, lambda waits: (waits.lock_wait, waits.lock_pass)),
        _durations("Hold of the commit lock", results, lambda waits: (waits.lock_hold, waits.lock_pass)),
    ]
    for table in lock_times:
        table.notes += missed_pileup_notes(results)
    run_queue = _durations("Wait for a CPU", results, lambda waits: (waits.run_queue, "waits"))
    yield Section("waits", [_wait_events(results), *lock_times, run_queue])


def missed_pileup_notes(results: Sequence[Result]) -> list[str]:
    """Return a note for a table of the commit lock's times, if that would seem to clear the lock."""
    if any(result.part(WAITS).missed_pileups for result in results):
        return ["The commit lock was timed outside its pile-ups, so these times do not show them."]
    return []


def _wait_events(results: Sequence[Result]) -> Table:
    columns = [Column("role", "role"), Column("event", "wait event"), Column("sessions", "sessions")]
    rows: list[list[Value]] = [
        [result.workload, result.build, role_name(share.role, result), share.event, shown_sessions(share.sessions)]
        for result in results
        for share in _named_shares(result.part(WAITS))
        if share.sessions >= _MIN_SESSIONS and not share.event.startswith("Activity/")
    ]
    note = "CPU means running, or ready to."
    if any(COMMIT_LOCK in row for row in rows):
        note += f" {COMMIT_LOCK_NOTE}"
    return Table("Sessions by wait event, on average", CELL_COLUMNS + columns, rows, [note])


def _named_shares(waits: Waits) -> list[WaitShare]:
    shares = [*(waits.other_events or []), WaitShare("notifier", COMMIT_LOCK, waits.lock_waiters or 0)]
    return sorted(shares, key=lambda share: (share.role, -share.sessions))


def _durations(title: str, results: Sequence[Result], pick: Callable[[Waits], tuple[Spread | None, str]]) -> Table:
    """Make a table of times. `pick` returns the times to show, and the name of the pass that took them."""
    rows: list[list[Value]] = []
    tracer = "waits"
    for result in results:
        times, pass_name = pick(result.part(WAITS))
        if times and (times.count or result.unit == "NOTIFY"):
            rows.append([result.workload, result.build, *spread_cells(times), tps_change(result, pass_name)])
            tracer = "lock" if pass_name == "commit-lock" else pass_name
    columns = [*CELL_COLUMNS, *spread_columns("times"), Column("tps_change", f"tps, {tracer}\ntraced", "+.0%")]
    note = "Timed under tracing, which lengthens them. Percentiles and maxima are the upper edges of their buckets."
    return Table(title, columns, rows, [note]).without("")
