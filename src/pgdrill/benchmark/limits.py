"""What limits a scenario's throughput, and the most that removing a function could gain.

A resource that is always busy passes one transaction in the time that it spends on each. Taking a share S out of that
time raises the rate by S / (1 - S) at most, and by less if something else then becomes the limit.
"""

import contextlib

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.intervals import prediction_margin
from pgdrill.benchmark.results import BenchmarkResult, Gain, Limit
from pgdrill.instruments.cpu.profiles import DamagedProfile, cell_profile, stored_profiles
from pgdrill.instruments.cpu.readings import ASLEEP, HAND_OFF, HOLDER_QUEUED, NOT_SAMPLED
from pgdrill.instruments.cpu.summary import has_low_coverage
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.waits.readings import HolderTime
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.postgres.stacks.trunk import TRUNK_FUNCTIONS, from_main
from pgdrill.profiles.profile import Profile, is_unnamed, map_stacks
from pgdrill.profiles.views.hot_spots import HotSpot, hot_spots
from pgdrill.profiles.views.view import Selection, make_view

BUSY = 0.85  # The CPUs or the lock limit the load from this share of the time on.
_BUSY_CLIENT = 0.9  # of a core
# If both are busy, the lock is the limit, unless the CPUs are this full and it waits for one in this share of its time.
_FULL, _STARVED = 0.88, 0.4
_MAX_GAINS = 8
_MAX_SHARE = 0.95
_MAX_DRIFT = 0.3  # With two or three blocks, the estimate of the drift is itself mostly chance.
_STATES = (HAND_OFF, HOLDER_QUEUED, NOT_SAMPLED)


def find_limit(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Limit:
    conditions, loads, time = evidence.conditions, evidence.slices, result.part(WAITS).lock_time
    server_cores = quotient((load.cpu_seconds, load.seconds) for load in loads)
    client_cores = quotient((load.client_cpu_seconds, load.seconds) for load in loads)
    if not (server_cores and client_cores is not None and conditions.server_cpus):
        return Limit(why_unknown="its CPU time was not recorded" if loads else "that needs the timing pass")
    cores = server_cores if conditions.pin == "apart" else server_cores + client_cores
    limit = Limit(cpu_busy=min(1, cores / conditions.server_cpus))
    assert limit.cpu_busy is not None
    if time and time.window:
        limit.lock_busy = min(1, (time.held + time.handing_on) / time.window)
    queued = quotient((held.queued_seconds, held.busy_seconds) for held, _ in evidence.readings(HolderTime))
    # A lone client can hold the lock all the time, as while it flushes, and still never waits for it.
    may_queue = any((load.clients or 0) > 1 for load in loads)
    lock_is_busy = may_queue and (limit.lock_busy or 0) >= BUSY
    cpus_are_full = limit.cpu_busy >= _FULL
    holder_is_starved = cpus_are_full and queued is not None and queued > _STARVED

    if lock_is_busy and cpus_are_full and queued is None:
        limit.why_unknown = "the commit lock and the CPUs are both busy, and the lock's holder was not followed"
    elif lock_is_busy and not holder_is_starved:
        limit.resource = "commit-lock"
        if profile := lock_profile(evidence):
            limit.lock_held = 1 - share_of(profile, HAND_OFF)
            # This profile is of one short window, in which the host's speed may differ as much as in one block.
            drift = min(prediction_margin(result.block_tps) or 0, _MAX_DRIFT)
            # Work under the lock also takes a CPU, so without it the lock would wait less for one.
            limit.gains = _gains(profile, 1, sleep_allowance=drift, cpu_allowance=max(drift, queued or 0))
    elif may_queue and limit.lock_busy is None and result.unit == "NOTIFY":
        limit.why_unknown = "the commit lock was not timed, which the waits pass does"
    elif limit.cpu_busy >= BUSY:
        limit.resource = "cpu"
        if not has_low_coverage(evidence):
            limit.gains = _gains(stored_profiles(evidence)[0], server_cores / cores)
    elif conditions.throttled:
        limit.resource = "rate"
    else:
        client_busy = quotient((load.client_busy, 1) for load in loads) or 0
        limit.resource = "clients" if client_busy >= _BUSY_CLIENT else "waits"
    return limit


def lock_profile(evidence: BenchmarkEvidence) -> Profile | None:
    with contextlib.suppress(DamagedProfile):  # The result has a warning of that.
        return cell_profile(evidence, "under-lock")
    return None


def share_of(profile: Profile, frame: str) -> float:
    return sum(weight for stack, weight in profile.stacks.items() if frame in stack) / profile.total


def _gains(
    profile: Profile | None, profiled_share: float, sleep_allowance: float = 0, cpu_allowance: float = 0
) -> list[Gain]:
    """`profiled_share` is the part of the resource's time that the profile covers. The clients have the rest.

    An allowance is the fraction by which a function's real share may exceed the measured one.
    """
    if not profile:
        return []
    view, gains = make_view(profile, Selection(kernel=False)), []
    stacks = map_stacks(view.stacks, lambda stack: from_main(stack[1:]))
    states = [HotSpot(state, share_of(profile, state) * view.total, None) for state in (HAND_OFF, HOLDER_QUEUED)]
    functions = {stack: weight for stack, weight in stacks.items() if stack and stack[0] not in _STATES}
    spots = [spot for spot in hot_spots(functions, TRUNK_FUNCTIONS) if not is_unnamed(spot.function.partition(" ")[0])]
    spots += [state for state in states if state.weight]
    for function, weight, mostly_in in sorted(spots, key=lambda spot: -spot.weight)[:_MAX_GAINS]:
        share, margin = (profiled_share * amount / view.total for amount in (weight, view.margin(weight)))
        allowance = sleep_allowance if (mostly_in or function).startswith(ASLEEP) else cpu_allowance
        most = share + margin + (0 if function in _STATES else allowance * share)
        max_gain = most / (1 - most) if most < _MAX_SHARE else None
        gains.append(Gain(function, mostly_in, view.cost(weight), share, max_gain, margin))
    return gains
