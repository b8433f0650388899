"""The tables of the commit lock and of LWLocks."""

import itertools
from collections.abc import Iterator, Sequence

from pgdrill.instruments.locks.readings import UNNAMED_LOCK
from pgdrill.instruments.locks.summary import LOCKS
from pgdrill.instruments.result import Result
from pgdrill.instruments.tables import (
    CELL_COLUMNS,
    Section,
    by_workload,
    cell_names,
    common_unit,
    role_name,
    slowdown_notes,
)
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.tables import Column, Table, Value

_SMALL_SHARE = 0.02  # of all the time in LWLocks
_RARE = 0.05  # acquisitions for one NOTIFY


def lock_sections(results: Sequence[Result]) -> Iterator[Section]:
    tables = [_commit_lock(results)]
    with_locks = [result for result in results if result.part(LOCKS)]
    for label, members in by_workload(with_locks):
        if len(members) > 1:
            tables.append(_by_build(label, members))
        tables += map(_lwlocks, members)
    yield Section("locks", tables, is_result=True, is_brief=bool(with_locks))


def _by_build(label: str, results: Sequence[Result]) -> Table:
    """A lock that one build takes more often is shown, however brief its holds are beside another's waits."""
    figures = {"acquires_per_notify": "taken", "wait_us": "wait\nus", "hold_us": "hold\nus"}
    columns = [Column("lock", "lock"), Column("build", "build"), *itertools.starmap(Column, figures.items())]
    builds = {result.build: {lock.name: lock for lock in result.part(LOCKS)} for result in results}
    locks = sorted((lock for one in results for lock in one.part(LOCKS)), key=lambda lock: -lock.wait_us - lock.hold_us)
    shown = (lock.name for lock in locks if lock.acquires_per_notify >= _RARE or lock.wait_us + lock.hold_us >= 1)
    # A build that lacks a lock by one name may have taken it under a number, and numbers differ between builds.
    unnamed = {build for build, its in builds.items() if any(name.startswith(UNNAMED_LOCK) for name in its)}

    def absent(name: str, build: str) -> float | None:
        return None if build in unnamed or name.startswith(UNNAMED_LOCK) else 0

    rows: list[list[Value]] = [
        [name, build, *(getattr(its[name], key) if name in its else absent(name, build) for key in figures)]
        for name in dict.fromkeys(shown)
        for build, its in builds.items()
    ]
    return Table(
        f"LWLocks by build, per {common_unit(results)}: {label}", columns, rows, slowdown_notes(results, "locks")
    )


def _commit_lock(results: Sequence[Result]) -> Table:
    columns = [
        *CELL_COLUMNS,
        Column("holds", "holds"),
        Column("hold_us", "hold\nus"),
        Column("handoff_us", "hand-off\nus"),
        *(Column(key, key.replace("_", "\n"), ".0%") for key in ("held", "handing_on", "idle")),
    ]
    rows: list[list[Value]] = [
        [
            *cell_names(result),
            hold.count,
            hold.mean_us,
            "" if handoff.mean_us is None else handoff.mean_us,
            *(part / time.window for part in (time.held, time.handing_on, time.idle)),
        ]
        for result in results
        if (time := result.part(WAITS).lock_time)
        and (hold := result.part(WAITS).lock_hold)
        and (handoff := result.part(WAITS).lock_handoff)
        if hold.count and time.window
    ]
    note = "A hand-off runs from a release until the next holder, which was waiting, runs. Timed under tracing."
    return Table("How the commit lock spends its time", columns, rows, [note])


def _lwlocks(result: Result) -> Table:
    columns = [
        Column("lock", "lock"),
        Column("role", "role"),
        Column("caller", "caller"),
        Column("acquires_per_notify", "taken"),
        Column("wait_us", "wait\nus"),
        Column("hold_us", "hold\nus"),
    ]
    least = _SMALL_SHARE * sum(lock.wait_us + lock.hold_us for lock in result.part(LOCKS))
    rows: list[list[Value]] = []
    for lock in (
        one for one in result.part(LOCKS) if one.wait_us + one.hold_us >= least or one.name.startswith("Notify")
    ):
        rows.append([lock.name, "all", "", lock.acquires_per_notify, lock.wait_us, lock.hold_us])
        rows += [
            ["", role_name(one.role, result), one.caller, one.acquires_per_notify, one.wait_us, one.hold_us]
            for one in lock.callers
            if one.wait_us + one.hold_us >= least / 2
        ]
    notes = [
        "The probes' own cost is taken off each hold, and 0 is a hold too short to tell from it. "
        "Small ones are left out here, and are in the JSON."
    ]
    title = f"LWLocks, per {common_unit([result])}: {' on '.join(cell_names(result))}"
    return Table(title, columns, rows, [*notes, *slowdown_notes([result], "locks")])
