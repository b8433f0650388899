"""The calls and times of the functions that `--probe` named."""

import statistics

from msgspec import Struct

from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.instruments.functions.readings import FunctionCalls
from pgdrill.instruments.result import ResultPart
from pgdrill.instruments.spread import spread
from pgdrill.runs.schema import ROLES, Load, Role

_Found = list[tuple[FunctionCalls, Load]]


class Calls(Struct, kw_only=True):
    calls_per_notify: float | None  # or per transaction, where the bill is
    calls_per_second: float | None
    mean_us: float | None
    p50_us: float | None
    p99_us: float | None
    buckets: list[tuple[float, float, int]]


class ProbedFunction(Calls, kw_only=True):
    name: str
    probe_us: float | None  # by about this much the probe lengthens each call
    roles: dict[Role, Calls]


def _probed_functions(evidence: Evidence) -> list[ProbedFunction]:
    readings = evidence.readings(FunctionCalls)
    found = []
    for name in dict.fromkeys(reading.name for reading, _ in readings):
        its = [(reading, load) for reading, load in readings if reading.name == name]
        costs = [reading.probe_us for reading, _ in its if reading.probe_us is not None]
        whole = _calls(its, ROLES, evidence)
        found.append(
            ProbedFunction(
                **{field: getattr(whole, field) for field in Calls.__struct_fields__},
                name=name,
                probe_us=statistics.fmean(costs) if costs else None,
                roles={
                    role: _calls(its, (role,), evidence) for role in ROLES if any(role in one.calls for one, _ in its)
                },
            )
        )
    return found


FUNCTIONS = ResultPart("functions", _probed_functions)


def _calls(found: _Found, roles: tuple[Role, ...], evidence: Evidence) -> Calls:
    counts = [(sum(reading.calls.get(role, 0) for role in roles), load) for reading, load in found]
    times = spread([reading.times[role] for reading, _ in found for role in roles if role in reading.times])
    return Calls(
        calls_per_notify=quotient((count, evidence.units(load)) for count, load in counts),
        calls_per_second=quotient((count, load.seconds) for count, load in counts),
        mean_us=times.mean_us if times else None,
        p50_us=times.p50_us if times else None,
        p99_us=times.p99_us if times else None,
        buckets=times.buckets if times else [],
    )
