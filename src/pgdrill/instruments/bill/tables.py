"""The bill for one NOTIFY: a table for each workload, with its builds side by side."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from pgdrill.instruments.cpu.summary import PROFILE
from pgdrill.instruments.result import Bill, Result, RoleCosts
from pgdrill.instruments.tables import role_name
from pgdrill.runs.schema import ROLES
from pgdrill.tables import Column, Table, Value, inexact

Item = Callable[[RoleCosts], float | None]
_MIN_SHOWN = 0.005
_MIN_CHANGE, _MIN_CHANGED_SHARE, _MAX_CHANGED_ROWS = 0.1, 0.2, 10
CHANGES_NOTE = (
    f"The bills show counts that changed by {_MIN_CHANGED_SHARE:.0%} or more. Each is from one traced window, so those "
    "that depend on timing, such as context switches, may differ untraced."
)
_ITEMS: dict[str, Item] = {
    "CPU microseconds": lambda part: part.costs.cpu_us,
    "kill()": lambda part: part.costs.kill,
    "  to wake listeners": lambda part: part.kill_by_cause.notify,
    "  to hand a lock on": lambda part: part.kill_by_cause.lock_handoff,
    "  to set its own latch": lambda part: part.kill_by_cause.self,
    "  for other causes": lambda part: part.kill_by_cause.other,
    "SIGUSR1 sent": lambda part: part.costs.sigusr1_sent,
    "SIGUSR1 delivered": lambda part: part.costs.sigusr1_delivered,
    "SIGUSR1 coalesced": lambda part: part.costs.sigusr1_coalesced,
    "SIGURG sent": lambda part: part.costs.sigurg_sent,
    "wake-ups": lambda part: part.costs.wakeups,
    "  wasted": lambda part: part.costs.wasted_wakeups,
    "voluntary context switches": lambda part: part.costs.voluntary_switches,
    "forced context switches": lambda part: part.costs.forced_switches,
    "syscalls": lambda part: part.costs.syscalls,
}


def bill_tables(results: Sequence[Result]) -> list[Table]:
    """Return a table for each workload that has more to show than the overview does."""
    tables = []
    groups = itertools.groupby(results, lambda result: (result.workload, result.bill.unit if result.bill else ""))
    for (label, unit), group in groups:
        billed = list(group)
        bills = {result.build: _with_margins(result.bill, result) for result in billed if result.bill}
        rows = list(_rows(list(bills.values())))
        if billed[0].unit == "transaction":
            shown = (row for row in rows if any(row[2:]) or (row[0] == "kill()" and row[2] is not None))
            rows = [[item, role_name(str(role), billed[0]), *values] for item, role, *values in shown]
        beyond_overview = rows[1:] if unit == "NOTIFY" else rows
        if any(value is not None for row in beyond_overview for value in row[2:]):
            if any(wal := [bill.wal_bytes for bill in bills.values()]):
                rows.append(["WAL bytes", "all", *wal])
            columns = [Column("item", ""), Column("role", "role"), *(Column(f"build:{name}", name) for name in bills)]
            notes = _distortion_notes(billed)
            if _has_signals(list(bills.values())) and any(bill.total.syscalls for bill in bills.values()):
                notes.append("The total of syscalls includes kill(), which has its own rows above.")
            tables.append(Table(f"The bill for one {unit}: {label}", columns, rows, notes))
    if tables:
        tables[-1].notes.append(f"Roles and syscalls under {_MIN_SHOWN} are left out here, and are in the JSON.")
    return tables


def bill_changes(base: Result, other: Result) -> Table:
    """Return the counts that differ most between two builds. CPU time is left out, because it has a verdict."""
    changes: list[tuple[float, list[Value]]] = []
    if base.bill and other.bill and base.bill.unit == other.bill.unit:
        for label, old, new in _count_pairs(base.bill, other.bill):
            if old is not None and new is not None and abs(new - old) >= _MIN_CHANGE:
                changes.append((abs(new - old) / max(old, new), [label, old, new]))
    largest = sorted((share for share, _ in changes), reverse=True)[:_MAX_CHANGED_ROWS]
    rows = [row for share, row in changes if share >= max(_MIN_CHANGED_SHARE, largest[-1])]
    columns = [Column("item", ""), Column("base", base.build), Column("other", other.build)]
    return Table(f"What changed in the bill for one {base.unit}: {base.workload}", columns, rows)


def _count_pairs(base: Bill, other: Bill) -> Iterator[tuple[str, float | None, float | None]]:
    """Yield each total of two bills. An indented item gets its heading too, since it may be shown without it."""
    heading = ""
    for label, read in list(_ITEMS.items())[1:]:
        if label.startswith(" "):
            label = f"{heading} {label.strip()}"
        else:
            heading = label
        yield label, read(base.total), read(other.total)
    for name in _syscall_names([base, other]):
        yield f"syscall {name}", _syscall(name, base.total), _syscall(name, other.total)
    for name in base.total.counts:
        yield name, _other_count(name, base.total), _other_count(name, other.total)
    yield "WAL bytes", base.wal_bytes, other.wal_bytes


def _with_margins(bill: Bill, result: Result) -> Bill:
    """A role's CPU time is its share of the profile, so it has only the digits that the samples support."""
    total, samples, roles = bill.total.costs.cpu_us, result.part(PROFILE).samples, dict(bill.roles)
    for role, part in bill.roles.items():
        if total and samples and (cpu_us := part.costs.cpu_us):
            margin = 2 * math.sqrt(cpu_us * max(0, total - cpu_us) / samples)
            roles[role] = replace(part, costs=replace(part.costs, cpu_us=inexact(cpu_us, margin)))
    return replace(bill, roles=roles)


def _distortion_notes(results: list[Result]) -> list[str]:
    slowed = [
        f"{name} by {cost.slowdown:.0%} on {result.build}"
        for result in results
        for name, cost in result.passes.items()
        if name in ("signals", "syscalls") and cost.distorts
    ]
    note = f"Counting slowed the load ({', '.join(slowed)}), so counts that depend on timing may differ untraced."
    return [note] if slowed else []


def _rows(bills: list[Bill]) -> Iterator[list[Value]]:
    for label, read in _ITEMS.items():
        yield from _item_rows(label, read, bills)
    for name in _syscall_names(bills):
        if _is_shown([_syscall(name, bill.total) for bill in bills]):
            yield from _item_rows(f"  {name}", partial(_syscall, name), bills)
    for name in dict.fromkeys(name for bill in bills for name in bill.total.counts):
        yield from _item_rows(name, partial(_other_count, name), bills)


def _item_rows(label: str, read: Item, bills: list[Bill]) -> list[list[Value]]:
    """Return a row for the total and a row for each role, or a single row if one role accounts for the total."""
    totals = [read(bill.total) for bill in bills]
    rows: list[list[Value]] = [[label, "all", *totals]]
    for role in ROLES:
        values = [read(bill.roles[role]) for bill in bills]
        if _is_shown(values):
            if all(abs((total or 0) - (value or 0)) < _MIN_SHOWN for value, total in zip(values, totals, strict=True)):
                return [[label, role, *totals]]
            rows.append(["", role, *values])
    return rows


def _syscall_names(bills: Sequence[Bill]) -> list[str]:
    """Leave kill out where the signals pass counted it. The syscalls pass has another count, from another window."""
    names = dict.fromkeys(name for bill in bills for name in bill.total.syscalls or {})
    return [name for name in names if name != "kill" or not _has_signals(bills)]


def _has_signals(bills: Sequence[Bill]) -> bool:
    return any(bill.total.costs.kill is not None for bill in bills)


def _syscall(name: str, part: RoleCosts) -> float | None:
    return None if part.syscalls is None else part.syscalls.get(name, 0.0)


def _other_count(name: str, part: RoleCosts) -> float | None:
    return part.counts.get(name)


def _is_shown(values: list[float | None]) -> bool:
    return any(value and value >= _MIN_SHOWN for value in values)
