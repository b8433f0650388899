"""The tables of the commit lock and of LWLocks."""

import itertools
from collections.abc import Iterator, Sequence

from pgdrill.instruments.locks.readings import UNNAMED_LOCK, LWLockWaits
from pgdrill.instruments.locks.summary import LOCKS, LockCosts
from pgdrill.instruments.result import Result
from pgdrill.instruments.tables import (
    CELL_COLUMNS,
    Section,
    by_workload,
    common_unit,
    role_name,
    shown_sessions,
    slowdown_notes,
)
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.instruments.waits.tables import missed_pileup_notes
from pgdrill.tables import Column, Table, Value, number

_MIN_SHARE = 0.02  # of all the time in LWLocks
_MIN_ACQUIRES = 0.05  # for one NOTIFY
_NO_COMMIT_LOCK = "The commit lock is not an LWLock, so it is not in this table."
_FIGURES = [Column("acquires_per_notify", "taken"), Column("wait_us", "wait\nus"), Column("hold_us", "hold\nus")]


def lock_sections(results: Sequence[Result]) -> Iterator[Section]:
    tables = [_commit_lock(results)]
    with_locks = [result for result in results if result.part(LOCKS)]
    for label, members in by_workload(with_locks):
        if len(members) > 1:
            tables.append(_by_build(label, members))
        tables += map(_by_caller, members)
    yield Section("locks", tables, is_result=True, is_brief=bool(with_locks))


def _commit_lock(results: Sequence[Result]) -> Table:
    columns = [Column("holds", "holds"), Column("hold_us", "hold\nus"), Column("handoff_us", "hand-off\nus")]
    columns += [Column(key, key.replace("_", "\n"), ".0%") for key in ("held", "handing_on", "idle")]
    rows: list[list[Value]] = []
    for result in results:
        waits = result.part(WAITS)
        time, hold, handoff = waits.lock_time, waits.lock_hold, waits.lock_handoff
        if time and time.window and hold and hold.count and handoff:
            handoff_us = "" if handoff.mean_us is None else handoff.mean_us
            shares = [seconds / time.window for seconds in (time.held, time.handing_on, time.idle)]
            rows.append([result.workload, result.build, hold.count, hold.mean_us, handoff_us, *shares])
    note = "A hand-off runs from a release until the next holder, which was waiting, runs. Timed under tracing."
    notes = [note, *missed_pileup_notes(results)]
    return Table("How the commit lock spends its time", CELL_COLUMNS + columns, rows, notes)


def _by_build(label: str, results: Sequence[Result]) -> Table:
    """Compare the builds. A lock that is often taken is shown, however brief its holds are beside another's waits."""
    builds = {result.build: {lock.name: lock for lock in result.part(LOCKS)} for result in results}
    ranked = sorted((lock for result in results for lock in result.part(LOCKS)), key=LockCosts.total_us, reverse=True)
    shown = (lock.name for lock in ranked if lock.acquires_per_notify >= _MIN_ACQUIRES or lock.total_us() >= 1)
    rows: list[list[Value]] = []
    for name, (build, locks) in itertools.product(dict.fromkeys(shown), builds.items()):
        # A build that lacks a lock by one name may have taken it under a number, and numbers differ between builds.
        absent = None if any(lock_name.startswith(UNNAMED_LOCK) for lock_name in [name, *locks]) else 0
        rows.append([name, build, *(_figures(locks[name]) if name in locks else [absent] * len(_FIGURES))])
    title = f"LWLocks by build, per {common_unit(results)}: {label}"
    columns = [Column("lock", "lock"), Column("build", "build"), *_FIGURES]
    return Table(title, columns, rows, [_NO_COMMIT_LOCK, *_tracing_notes(results)])


def _by_caller(result: Result) -> Table:
    min_us = _MIN_SHARE * sum(lock.total_us() for lock in result.part(LOCKS))
    rows: list[list[Value]] = []
    for lock in result.part(LOCKS):
        if lock.total_us() >= min_us or lock.name.startswith("Notify"):
            rows.append([lock.name, "all", "", *_figures(lock)])
            callers = [caller for caller in lock.callers if caller.total_us() >= min_us / 2]
            rows += [["", role_name(caller.role, result), caller.caller, *_figures(caller)] for caller in callers]
    note = "The probes' own cost is taken off each hold, and 0 is a hold too short to tell from it. "
    note += "Small ones are left out here, and are in the JSON."
    title = f"LWLocks, per {result.unit}: {result.workload} on {result.build}"
    columns = [Column("lock", "lock"), Column("role", "role"), Column("caller", "caller"), *_FIGURES]
    return Table(title, columns, rows, [note, _which_lock_note(result), *_tracing_notes([result])])


def _which_lock_note(result: Result) -> str:
    """The first row of a table of LWLocks is easily taken for the lock that sessions queue for."""
    waits = result.part(WAITS)
    if waits.lock_waiters is None:
        return _NO_COMMIT_LOCK
    commit_lock, lwlocks = (number(shown_sessions(mean)) for mean in (waits.lock_waiters, waits.sessions_in("LWLock")))
    return f"{_NO_COMMIT_LOCK} On average {commit_lock} sessions waited for it, and {lwlocks} for all LWLocks."


def _tracing_notes(results: Sequence[Result]) -> list[str]:
    if not all(LWLockWaits.tag() in result.passes for result in results):
        return slowdown_notes(results, "locks")
    return [*slowdown_notes(results, LWLockWaits.tag(), "Waits"), *slowdown_notes(results, "locks", "Holds")]


def _figures(costs: LockCosts) -> list[Value]:
    return [getattr(costs, column.key) for column in _FIGURES]
