"""The calls and times of the functions that `--probe` named."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict

from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.instruments.functions.readings import FunctionCalls
from pgdrill.instruments.result import ResultPart
from pgdrill.instruments.spread import Spread, spread
from pgdrill.runs.schema import ROLES, Load, Role


class Calls(Struct):
    calls_per_notify: float | None  # or per transaction, where that is the bill's unit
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
    by_name = defaultdict(list)
    for reading, load in evidence.readings(FunctionCalls):
        by_name[reading.name].append((reading, load))
    functions = []
    for name, readings in by_name.items():
        probe_times = [reading.probe_us for reading, _ in readings if reading.probe_us is not None]
        probe_us = statistics.fmean(probe_times) if probe_times else None
        callers = {role for reading, _ in readings for role in reading.calls}
        roles = {role: _calls(readings, [role], evidence) for role in ROLES if role in callers}
        total = asdict(_calls(readings, ROLES, evidence))
        functions.append(ProbedFunction(**total, name=name, probe_us=probe_us, roles=roles))
    return functions


FUNCTIONS = ResultPart("functions", _probed_functions)


def _calls(readings: list[tuple[FunctionCalls, Load]], roles: Sequence[Role], evidence: Evidence) -> Calls:
    counts = [(sum(reading.calls.get(role, 0) for role in roles), load) for reading, load in readings]
    histograms = [reading.times[role] for reading, _ in readings for role in roles if role in reading.times]
    times = spread(histograms) or Spread(count=0)
    per_unit = quotient((count, evidence.units(load)) for count, load in counts)
    per_second = quotient((count, load.seconds) for count, load in counts)
    return Calls(per_unit, per_second, times.mean_us, times.p50_us, times.p99_us, times.buckets)
