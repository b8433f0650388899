"""The bill for one NOTIFY: a table for each workload, with its builds side by side."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from pgdrill.instruments.result import Bill, Result, RoleCosts
from pgdrill.instruments.tables import role_name
from pgdrill.runs.names import workload_label
from pgdrill.runs.schema import ROLES, Role
from pgdrill.tables import Column, Table, Value

Item = Callable[[RoleCosts], float | None]

_SMALL = 0.005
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
    """A workload with no more to show than the overview has no table."""
    tables = []
    for (label, unit), group in itertools.groupby(results, _workload):
        billed = list(group)
        bills = {result.build: result.bill for result in billed if result.bill}
        rows = list(_rows(list(bills.values())))
        if billed[0].unit == "transaction":
            shown = (row for row in rows if any(row[2:]) or (row[0] == "kill()" and row[2] is not None))
            rows = [[item, role_name(str(role), billed[0]), *values] for item, role, *values in shown]
        beyond_overview = rows[1:] if unit == "NOTIFY" else rows
        if any(value is not None for row in beyond_overview for value in row[2:]):
            if any(wal := [bill.wal_bytes for bill in bills.values()]):
                rows.append(["WAL bytes", "all", *wal])
            columns = [Column("item", ""), Column("role", "role"), *(Column(f"build:{name}", name) for name in bills)]
            tables.append(Table(f"The bill for one {unit}: {label}", columns, rows, _distortion(billed)))
    if tables:
        tables[-1].notes.append(f"Roles and syscalls under {_SMALL} are left out here, and are in the JSON.")
    return tables


def _distortion(results: list[Result]) -> list[str]:
    slowed = [
        f"{name} by {cost.slowdown:.0%} on {result.build}"
        for result in results
        for name, cost in result.passes.items()
        if name in ("signals", "syscalls") and cost.distorts
    ]
    note = f"Counting slowed the load ({', '.join(slowed)}), so counts that depend on timing may differ untraced."
    return [note] if slowed else []


def _workload(result: Result) -> tuple[str, str]:
    return workload_label(result.scenario, result.params), result.bill.unit if result.bill else ""


def _rows(bills: list[Bill]) -> Iterator[list[Value]]:
    names = dict.fromkeys(name for bill in bills for name in bill.total.syscalls or {})
    syscalls = {f"  {name}": _syscall(name) for name in names}
    others = {name: _other(name) for bill in bills for name in bill.total.counts}
    for label, item in [*_ITEMS.items(), *syscalls.items(), *others.items()]:
        totals = [item(bill.total) for bill in bills]
        if label in syscalls and not _shows(totals):
            continue
        parts: dict[Role, list[float | None]] = {role: [item(bill.roles[role]) for bill in bills] for role in ROLES}
        parts = {role: values for role, values in parts.items() if _shows(values)}
        alone = [role for role, values in parts.items() if _alike(values, totals)]
        yield [label, alone[0] if alone else "all", *totals]
        if not alone:
            yield from (["", role, *values] for role, values in parts.items())


def _syscall(name: str) -> Item:
    return lambda part: None if part.syscalls is None else part.syscalls.get(name, 0.0)


def _other(name: str) -> Item:
    return lambda part: part.counts.get(name)


def _shows(values: list[float | None]) -> bool:
    return any(value and value >= _SMALL for value in values)


def _alike(values: list[float | None], totals: list[float | None]) -> bool:
    return all(abs((total or 0) - (value or 0)) < _SMALL for value, total in zip(values, totals, strict=True))
