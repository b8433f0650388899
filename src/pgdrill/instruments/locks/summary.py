"""Who takes which lock, for each NOTIFY."""

from collections import defaultdict
from collections.abc import Sequence

from pgdrill.benchmark.evidence.cpu_time import unit_of, units
from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Lock, LockCaller
from pgdrill.runs.schema import LockUse, LWLocks, Role


def locks(evidence: Evidence) -> list[Lock]:
    """The most time first."""
    unit = unit_of(evidence)
    found = [(reading, count) for reading, load in evidence.readings(LWLocks) if (count := units(load, unit))]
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


def _costs(uses: Sequence[LockUse], each: float) -> dict[str, float]:
    return {
        "acquires_per_notify": sum(use.acquires for use in uses) / each,
        "waits_per_notify": sum(use.waits for use in uses) / each,
        "wait_us": sum(use.wait_ns for use in uses) / 1000 / each,
        "hold_us": sum(use.hold_ns for use in uses) / 1000 / each,
    }
