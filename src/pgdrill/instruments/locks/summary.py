"""Who takes which lock, for each NOTIFY."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.locks.readings import UNNAMED_LOCK, LockUse, LWLocks, LWLockWaits
from pgdrill.instruments.result import Result, ResultPart
from pgdrill.runs.schema import Role

_Costs = tuple[float, float, float, float]  # the fields of LockCosts
_NO_COSTS: _Costs = (0, 0, 0, 0)


class LockCosts(Struct):
    """Costs for one unit of the bill: a NOTIFY, or else a transaction."""

    acquires_per_notify: float
    waits_per_notify: float  # the times that it slept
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
    """Return the locks, those that take the most time first. Waits are from their own window, if there is one."""
    if not (traced := _costs_by_owner(evidence, LWLocks)):
        return []
    has_own_window = any(evidence.units(load) for _, load in evidence.readings(LWLockWaits))
    waited = _costs_by_owner(evidence, LWLockWaits) if has_own_window else traced
    callers: defaultdict[str, list[LockCaller]] = defaultdict(list)
    for owner in traced | waited:
        name, role, caller = owner
        acquires, _, _, hold_us = traced.get(owner, _NO_COSTS)
        _, waits, wait_us, _ = waited.get(owner, _NO_COSTS)
        callers[name].append(LockCaller(acquires, waits, wait_us, hold_us, role, caller))
    locks = []
    for name, uses in callers.items():
        acquires, waits, wait_us, hold_us = (
            sum(getattr(use, key) for use in uses) for key in LockCosts.__struct_fields__
        )
        locks.append(Lock(acquires, waits, wait_us, hold_us, name, sorted(uses, key=LockCosts.total_us, reverse=True)))
    return sorted(locks, key=LockCosts.total_us, reverse=True)


def _costs_by_owner(evidence: Evidence, kind: type[LWLocks | LWLockWaits]) -> dict[tuple[str, Role, str], _Costs]:
    readings = [(reading, units) for reading, load in evidence.readings(kind) if (units := evidence.units(load))]
    groups: defaultdict[tuple[str, Role, str], list[LockUse]] = defaultdict(list)
    for use in (use for reading, _ in readings for use in reading.uses):
        groups[use.name, use.role, use.caller].append(use)
    return {owner: _costs(uses, sum(units for _, units in readings)) for owner, uses in groups.items()}


LOCKS = ResultPart("locks", _locks)


def lock_gaps(result: Result, evidence: Evidence) -> Iterator[tuple[str, str]]:
    locks = result.part(LOCKS)
    if locks and all(lock.name.startswith(UNNAMED_LOCK) for lock in locks):
        yield "LWLock names", "they could not be found in this server's program, so its locks go by their numbers"


def _costs(uses: Sequence[LockUse], units: float) -> _Costs:
    acquires, waits = sum(use.acquires for use in uses), sum(use.waits for use in uses)
    wait_us, hold_us = sum(use.wait_ns for use in uses) / 1000, sum(use.hold_ns for use in uses) / 1000
    return acquires / units, waits / units, wait_us / units, hold_us / units
