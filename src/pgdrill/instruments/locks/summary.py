"""Who takes which lock, for each NOTIFY."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.locks.readings import UNNAMED_LOCK, LockUse, LWLocks
from pgdrill.instruments.result import Result, ResultPart
from pgdrill.runs.schema import Role


class LockCosts(Struct, kw_only=True):
    """Per NOTIFY, or per transaction where the bill is."""

    acquires_per_notify: float
    waits_per_notify: float  # that slept
    wait_us: float
    hold_us: float


class LockCaller(LockCosts, kw_only=True):
    role: Role
    caller: str


class Lock(LockCosts, kw_only=True):
    name: str
    callers: list[LockCaller]


def _locks(evidence: Evidence) -> list[Lock]:
    """The most time first."""
    found = [(reading, count) for reading, load in evidence.readings(LWLocks) if (count := evidence.units(load))]
    each = sum(count for _, count in found)
    uses: defaultdict[str, defaultdict[tuple[Role, str], list[LockUse]]] = defaultdict(lambda: defaultdict(list))
    for use in (use for reading, _ in found for use in reading.uses):
        uses[use.name][use.role, use.caller].append(use)
    result = []
    for name, its in uses.items():
        callers = [LockCaller(role=role, caller=caller, **_costs(some, each)) for (role, caller), some in its.items()]
        callers.sort(key=lambda one: -one.wait_us - one.hold_us)
        result.append(Lock(name=name, callers=callers, **_costs([use for some in its.values() for use in some], each)))
    return sorted(result, key=lambda one: -one.wait_us - one.hold_us)


LOCKS = ResultPart("locks", _locks)


def lock_gaps(result: Result, evidence: Evidence) -> Iterator[tuple[str, str]]:
    locks = result.part(LOCKS)
    if locks and all(lock.name.startswith(UNNAMED_LOCK) for lock in locks):
        yield "LWLock names", "they could not be found in this server's program, so its locks go by their numbers"


def _costs(uses: Sequence[LockUse], each: float) -> dict[str, float]:
    return {
        "acquires_per_notify": sum(use.acquires for use in uses) / each,
        "waits_per_notify": sum(use.waits for use in uses) / each,
        "wait_us": sum(use.wait_ns for use in uses) / 1000 / each,
        "hold_us": sum(use.hold_ns for use in uses) / 1000 / each,
    }
