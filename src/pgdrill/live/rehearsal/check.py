"""Hold a twin's trial against its server: adjust what may be adjusted, and judge the rest."""

import math
from dataclasses import replace

from pgdrill.live.rehearsal.observation import Observation
from pgdrill.live.rehearsal.twin import LOOKUP_US, MAX_STATEMENTS, Twin
from pgdrill.runs.schema import LoadFigures, TwinCheck

MAX_TRIALS = 5
_TOLERANCE = 1.4  # The larger of two figures that agree is at most so many times the smaller.
_CLOSE = 1.25  # The twin is adjusted if its flush or its CPU time differs by more than this factor.
_DELIVERIES_MARGIN = 0.2
_BUSY_MARGIN = 1  # session
_QUEUE_MARGIN = 0.35  # in the share of samples
_MIN_PILEUP_QUEUE = 0.25  # the same share, in a twin of a server that had a pile-up
_SATURATED_SHARE = 0.9  # of the twin's ceiling, from which a fixed rate would only measure its own backlog
_MIN_WRITERS_SHARE = 2 / 3  # of the CPU time. With less, the listeners' variation would pass for the writers' work.


def adjusted(observed: Observation, trials: list[tuple[Twin, LoadFigures]], ceiling: float) -> Twin:
    """Return the twin for the next trial, or the same one if nothing is left to adjust.

    The disk comes first, because it changes the other figures.
    """
    server, (twin, measured) = observed.figures, trials[-1]
    if observed.not_imitated:
        return twin
    times = [(server.flush_us, measured.flush_us), (server.hold_us, measured.hold_us)]
    is_disk_alike = all(_agree(real, imitated, _CLOSE, _lock_noise_us(twin.rate)) for real, imitated in times)
    if twin.flush_ms and twin.uses_host_disk and not is_disk_alike:
        return replace(twin, uses_host_disk=False)
    if not twin.is_saturated and twin.rate > _SATURATED_SHARE * ceiling:
        return replace(twin, is_saturated=True)
    return replace(twin, lookups=_lookups_needed(observed, trials))


def _lookups_needed(observed: Observation, trials: list[tuple[Twin, LoadFigures]]) -> int:
    """Return the number of lookups with which the twin would take the server's CPU time."""
    (twin, measured), real_us = trials[-1], observed.figures.cpu_us
    if not (real_us and measured.cpu_us) or observed.writers_share < _MIN_WRITERS_SHARE:
        return twin.lookups
    if _agree(real_us, measured.cpu_us, _CLOSE, _cpu_noise_us(observed)):
        return twin.lookups
    lookup_us = LOOKUP_US
    for earlier, figures in trials:
        if earlier.lookups != twin.lookups and figures.cpu_us:
            slope = (measured.cpu_us - figures.cpu_us) / (twin.lookups - earlier.lookups)
            lookup_us = max(slope, LOOKUP_US / 2)
    return min(max(0, twin.lookups + round((real_us - measured.cpu_us) / lookup_us)), MAX_STATEMENTS)


def _lock_noise_us(rate: float) -> float:
    """At a low rate CPUs sleep between commits, and the time to wake them varies. This is at most 10% of the lock."""
    return min(150, 100_000 / rate)


def _cpu_noise_us(observed: Observation) -> float:
    """Add up the variation of a commit's sleeps, that of cold caches, and an idle server's 0.5% of a core."""
    sleeps_us = 75 if observed.figures.flush_us else 20
    return sleeps_us + _lock_noise_us(observed.twin.rate) + 5000 / observed.twin.rate


def compare(observed: Observation, measured: LoadFigures) -> list[TwinCheck]:
    """Return a check of each figure that the server has. Fewer CPUs than the server's only make a ceiling cautious."""
    server, rate = observed.figures, observed.twin.rate
    limits = {
        "commits_per_second": (_TOLERANCE, 2 * math.sqrt(rate)),  # At a fixed rate, commits arrive at random.
        "cpu_us": (_TOLERANCE, _cpu_noise_us(observed)),
        "deliveries": (_TOLERANCE, _DELIVERIES_MARGIN),
        "hold_us": (_TOLERANCE, _lock_noise_us(rate)),
        "flush_us": (_TOLERANCE, _lock_noise_us(rate)),
        "queue_share": (1, _QUEUE_MARGIN),
        "busy_writers": (_TOLERANCE, _BUSY_MARGIN),
        "cpus": (_TOLERANCE, 0),
    }
    checks = []
    for name, (factor, margin) in limits.items():
        real, imitated = getattr(server, name), getattr(measured, name)
        if real is not None:
            agrees = (name == "cpus" and imitated < real) or _agree(real, imitated, factor, margin)
            checks.append(TwinCheck(name, real, imitated, agrees))
    return checks


def other_differences(observed: Observation, measured: LoadFigures) -> list[str]:
    """Return sentences on what the figures do not show."""
    differences = list(observed.not_imitated)
    if observed.had_pileups and measured.queue_share is not None and measured.queue_share < _MIN_PILEUP_QUEUE:
        differences.append(
            "Sessions piled up at the server's commit lock, and at the same mean rate the twin's do not. If the load "
            "comes in bursts, attach during one, with a shorter --time."
        )
    real_us, imitated_us = observed.figures.cpu_us or 0, measured.cpu_us or 0
    takes_more = real_us > imitated_us and not _agree(real_us, imitated_us, _TOLERANCE, _cpu_noise_us(observed))
    if takes_more and observed.writers_share < _MIN_WRITERS_SHARE:
        differences.append(
            f"Only {observed.writers_share:.0%} of the server's CPU time was the writers'. The rest is for the "
            "listeners and their applications' queries, and a twin's listeners run none."
        )
    return differences


def _agree(real: float | None, imitated: float | None, factor: float, margin: float = 0) -> bool | None:
    """Return None if either was not measured."""
    if real is None or imitated is None:
        return None
    return max(real, imitated) <= max(factor * min(real, imitated), min(real, imitated) + margin)
