"""How much of the server's CPU time a profile covers, and the reasons to doubt it."""

import math
from collections.abc import Iterator

from msgspec import Struct

from pgdrill.instruments.cpu.profiles import TAGS, over_untraced, stored_profiles
from pgdrill.instruments.cpu.readings import CpuProfile
from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.instruments.result import PassCost, Result, ResultPart
from pgdrill.postgres.stacks.faults import find_faults
from pgdrill.profiles.profile import Profile
from pgdrill.runs.schema import Notice
from pgdrill.system.invocation import program

_MIN_COVERAGE = 0.85  # A sound profile of `1x100` can hold as little as 89% of what the scheduler counts.
_MIN_CPU_SECONDS = 0.2  # With less, there may be no sample at all.
_MAX_CPU_GAP = 0.1  # between the profile and the untraced CPU time
_MAX_SECONDS_PER_SAMPLE = 50e-6  # The timer adds to the CPU time of all functions alike. On a VM it takes 10 to 40 us.


class ProfileResult(Struct):
    coverage: float | None = None
    samples: int | None = None
    lost_samples: int | None = None
    over_untraced: float | None = None  # its total before it was scaled, over the untraced CPU time


def _profile_result(evidence: Evidence) -> ProfileResult:
    _, damage = stored_profiles(evidence)
    readings = _readings(evidence)
    if "cpu" in damage or not readings:
        return ProfileResult()
    samples, lost = sum(reading.samples for reading in readings), sum(reading.lost_samples for reading in readings)
    return ProfileResult(_coverage(readings), samples, lost, over_untraced(evidence))


PROFILE = ResultPart("profile", _profile_result)


def has_low_coverage(evidence: Evidence) -> bool:
    """Tell whether the profile lacks so much of the server's CPU time that its shares cannot be trusted."""
    readings = _readings(evidence)
    coverage = _coverage(readings)
    chance = 2 / math.sqrt(sum(reading.samples for reading in readings) or 1)  # two standard deviations of a count
    return coverage is not None and coverage * (1 + chance) < _MIN_COVERAGE and _has_enough_cpu_time(readings)


def profile_warnings(result: Result, evidence: Evidence) -> Iterator[Notice]:
    figures = result.part(PROFILE)
    profile, damage = stored_profiles(evidence)
    if figures.coverage is not None and has_low_coverage(evidence):
        yield Notice(
            "low-coverage",
            f"The profile covers only {figures.coverage:.0%} of the server's CPU time, so no CPU time is split "
            f"by its shares. Run `{program()} doctor` to see what this host allows.",
        )
    if profile:
        yield from stack_warnings(profile)
    if (ratio := figures.over_untraced) and _disagrees(ratio, _readings(evidence), result.passes.get("profile")):
        yield Notice(
            "passes-disagree",
            f"The profile held {ratio:.2f} times the untraced CPU time. It is scaled to the untraced figure, but its "
            "shares are those of a disturbed server, or of another load.",
        )
    for cause in damage.values():
        yield Notice("damaged-profile", f"{cause}. What derives from it is left out.")


def _disagrees(over_untraced: float, readings: list[CpuProfile], cost: PassCost | None) -> bool:
    """Tell whether the profile's total is further from the untraced CPU time than chance and the timer explain."""
    samples = sum(reading.samples for reading in readings)
    seconds = sum(reading.sampled_seconds for reading in readings)
    if not (samples and _has_enough_cpu_time(readings)):
        return False
    gap = _MAX_CPU_GAP + max(2 / math.sqrt(samples), (cost.noise or 0) if cost else 0)
    return not 1 - gap <= over_untraced <= 1 + gap + _MAX_SECONDS_PER_SAMPLE * samples / seconds


def stack_warnings(profile: Profile) -> list[Notice]:
    return [Notice(*fault) for fault in find_faults(profile)]


def damaged_profiles(result: Result, evidence: Evidence) -> list[tuple[str, str]]:
    _, damage = stored_profiles(evidence)
    return [(TAGS[kind], cause) for kind, cause in damage.items()]


def _readings(evidence: Evidence) -> list[CpuProfile]:
    return [reading for reading, _ in evidence.readings(CpuProfile)]


def _coverage(readings: list[CpuProfile]) -> float | None:
    return quotient((reading.sampled_seconds, reading.cpu_seconds) for reading in readings)


def _has_enough_cpu_time(readings: list[CpuProfile]) -> bool:
    return sum(reading.cpu_seconds or 0 for reading in readings) >= _MIN_CPU_SECONDS
