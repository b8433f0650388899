"""Hold against each other the quantities that two passes both measure."""

import math
from collections.abc import Iterator

from pgdrill.benchmark.evidence.cpu_time import units
from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Result
from pgdrill.instruments.waits.summary import commit_lock_readings
from pgdrill.runs.schema import CpuProfile, Notice, Signals, Syscalls

_CPU_GAP = _JOURNEY_GAP = 0.1
_COUNT_GAP = 0.2  # counts of signals depend on timing, which no two tracers disturb alike
_WAITERS_GAP, _FEWEST_WAITERS = 0.3, 2
_ENOUGH_CPU_SECONDS = 0.2
_FEWEST_CALLS = 100


def cross_checks(result: Result, evidence: Evidence) -> list[Notice]:
    gaps = [*_cpu(result, evidence), *_kills(result, evidence), *_lock_waiters(result, evidence), *_journey(result)]
    return [Notice("passes-disagree", text) for text in gaps]


def _cpu(result: Result, evidence: Evidence) -> Iterator[str]:
    ratio, samples = result.profile.over_untraced, result.profile.samples
    enough = sum(reading.cpu_seconds or 0 for reading, _ in evidence.readings(CpuProfile)) >= _ENOUGH_CPU_SECONDS
    if ratio and samples and enough and abs(ratio - 1) > _CPU_GAP + 2 / math.sqrt(samples):
        yield (
            f"The profile held {ratio:.2f} times the untraced CPU time. It is scaled to the untraced figure, but its "
            "shares are those of a disturbed server, or of another load."
        )


def _kills(result: Result, evidence: Evidence) -> Iterator[str]:
    bill = result.bill
    if not bill or bill.total.costs.kill is None or bill.total.syscalls is None:
        return
    signalled, called = bill.total.costs.kill, bill.total.syscalls.get("kill", 0)
    windows = (evidence.readings(Signals), evidence.readings(Syscalls))
    seen = min(sum(units(load, bill.unit) or 0 for _, load in window) for window in windows)
    most = max(signalled, called)
    if most * seen >= _FEWEST_CALLS and abs(signalled - called) > max(_COUNT_GAP * most, 0.05):
        yield (
            f"The signals pass counted {signalled:,.2f} kill() per {bill.unit}, and the syscalls pass {called:,.2f}. "
            "Either the number depends on timing, which tracing changes, or a pass missed calls. Quote both, or "
            "neither."
        )


def _journey(result: Result) -> Iterator[str]:
    if (journey := result.journey) and journey.total_us:
        stages = sum(stage.mean_us for stage in journey.stages)
        if abs(stages / journey.total_us - 1) > _JOURNEY_GAP:
            yield (
                f"The journey's stages add up to {stages:,.0f} us, and the clients measured {journey.total_us:,.0f}. "
                f"The {journey.unmatched:,} deliveries that could not be followed were not like the others."
            )


def _lock_waiters(result: Result, evidence: Evidence) -> Iterator[str]:
    """By Little's law, the time waited in each second is the number of sessions that wait."""
    wait, sampled = result.waits.lock_wait, result.waits.lock_waiters
    if not wait or wait.mean_us is None or sampled is None or evidence.run.manifest.kind != "collect":
        return
    timed = wait.mean_us * wait.count / 1e6 / sum(load.seconds for _, load in commit_lock_readings(evidence)[1])
    most = max(timed, sampled)
    if most >= _FEWEST_WAITERS and abs(timed - sampled) > _WAITERS_GAP * most:
        yield (
            f"By the timed waits, {timed:.1f} sessions queued for the commit lock on average, and by pg_locks "
            f"{sampled:.1f}. A window that is short beside the waits does that: give a longer --time."
        )
