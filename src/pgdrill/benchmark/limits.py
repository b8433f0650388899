"""What limits a scenario's throughput, and the most that removing a function could gain.

A resource that is always busy passes one transaction in the time that it spends on each. Taking a share S out of that
time raises the rate by S / (1 - S) at most, and by less if something else then becomes the limit.
"""

import contextlib

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.results import BenchmarkResult, Gain, Limit
from pgdrill.instruments.cpu.profiles import DamagedProfile, cell_profile, stored_profiles
from pgdrill.instruments.cpu.readings import NOT_SAMPLED
from pgdrill.instruments.cpu.summary import has_low_coverage
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.profiles.profile import Profile
from pgdrill.profiles.views.hot_spots import hot_spots
from pgdrill.profiles.views.view import Selection, make_view

_BUSY = 0.85  # The CPUs or the lock limit the load from this share of the time on.
_BUSY_CLIENT = 0.9  # of a core
_STARVED = 0.5  # the share of the lock's busy time in which it waits for a CPU, from which the CPUs are the cause
_MAX_GAINS = 8
_MAX_SHARE = 0.95


def find_limit(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Limit:
    conditions, loads, time = evidence.conditions, evidence.slices, result.part(WAITS).lock_time
    server_cores = quotient((load.cpu_seconds, load.seconds) for load in loads)
    client_cores = quotient((load.client_cpu_seconds, load.seconds) for load in loads)
    if not (server_cores and client_cores is not None and conditions.server_cpus):
        return Limit(why_unknown="its CPU time was not recorded" if loads else "that needs the timing pass")
    cores = server_cores if conditions.pin == "apart" else server_cores + client_cores
    limit = Limit(cpu_busy=min(1, cores / conditions.server_cpus))
    assert limit.cpu_busy is not None
    cpus_are_full, is_starved = limit.cpu_busy >= _BUSY, False
    if time and time.window:
        limit.lock_busy = min(1, (time.held + time.handing_on) / time.window)
        is_starved = cpus_are_full and (time.waiting_for_cpu or 0) > _STARVED * (time.held + time.handing_on)
    may_queue = any((load.clients or 0) > 1 for load in loads) and result.unit == "NOTIFY"

    if (limit.lock_busy or 0) >= _BUSY and not is_starved:
        limit.resource = "commit-lock"
        with contextlib.suppress(DamagedProfile):  # The result has a warning of that.
            limit.gains = _gains(cell_profile(evidence, "under-lock"), 1)
    elif limit.lock_busy is None and may_queue:
        limit.why_unknown = "the commit lock was not timed, which the waits pass does"
    elif cpus_are_full:
        limit.resource = "cpu"
        if not has_low_coverage(evidence):
            limit.gains = _gains(stored_profiles(evidence)[0], server_cores / cores)
    elif conditions.throttled:
        limit.resource = "rate"
    else:
        client_busy = quotient((load.client_busy, 1) for load in loads) or 0
        limit.resource = "clients" if client_busy >= _BUSY_CLIENT else "waits"
    return limit


def _gains(profile: Profile | None, profiled_share: float) -> list[Gain]:
    """`profiled_share` is the part of the resource's time that the profile covers. The clients have the rest."""
    if not profile:
        return []
    view, gains = make_view(profile, Selection(kernel=False)), []
    for function, weight in hot_spots(view, _MAX_GAINS):
        share, margin = (profiled_share * amount / view.total for amount in (weight, view.margin(weight)))
        if function != NOT_SAMPLED:
            max_gain = share / (1 - share) if share < _MAX_SHARE else None
            gains.append(Gain(function, view.cost(weight), share, max_gain, margin))
    return gains
