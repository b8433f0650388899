"""Who takes which lock, for each NOTIFY."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.locks.readings import UNNAMED_LOCK, LockUse, LWLocks
from pgdrill.instruments.result import Result, ResultPart
from pgdrill.runs.schema import Role


class LockCosts(Struct):
    """Costs for one unit of the bill: a NOTIFY, or else a transaction."""

    acquires_per_notify: float
    waits_per_notify: float  # the acquisitions that slept
    wait_us: float
    hold_us: float

    def total_us(self) -> float:
        return self.wait_us + self.hold_us


class LockCaller(LockCosts):
    role: Role
    caller: str


class Lock(LockCosts):
    name: str
    callers: list[LockCaller]


def _locks(evidence: Evidence) -> list[Lock]:
    """Return the locks, those that take the most time first."""
    readings = [(reading, units) for reading, load in evidence.readings(LWLocks) if (units := evidence.units(load))]
    units = sum(units for _, units in readings)
    groups: defaultdict[str, defaultdict[tuple[Role, str], list[LockUse]]] = defaultdict(lambda: defaultdict(list))
    for use in (use for reading, _ in readings for use in reading.uses):
        groups[use.name][use.role, use.caller].append(use)
    locks = []
    for name, by_caller in groups.items():
        callers = [LockCaller(*_costs(uses, units), role, caller) for (role, caller), uses in by_caller.items()]
        costs = _costs([use for uses in by_caller.values() for use in uses], units)
        locks.append(Lock(*costs, name, sorted(callers, key=LockCosts.total_us, reverse=True)))
    return sorted(locks, key=LockCosts.total_us, reverse=True)


LOCKS = ResultPart("locks", _locks)


def lock_gaps(result: Result, evidence: Evidence) -> Iterator[tuple[str, str]]:
    locks = result.part(LOCKS)
    if locks and all(lock.name.startswith(UNNAMED_LOCK) for lock in locks):
        yield "LWLock names", "they could not be found in this server's program, so its locks go by their numbers"


def _costs(uses: Sequence[LockUse], units: float) -> tuple[float, float, float, float]:
    """Return the fields of LockCosts."""
    acquires, waits = sum(use.acquires for use in uses), sum(use.waits for use in uses)
    wait_us, hold_us = sum(use.wait_ns for use in uses) / 1000, sum(use.hold_ns for use in uses) / 1000
    return acquires / units, waits / units, wait_us / units, hold_us / units
