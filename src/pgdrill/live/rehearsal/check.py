"""Hold a twin's trial against its server: adjust what may be adjusted, and judge the rest."""

from dataclasses import replace

from pgdrill.live.rehearsal.observation import Observation
from pgdrill.live.rehearsal.twin import MAX_STATEMENTS, Twin
from pgdrill.runs.schema import LoadFigures, TwinCheck

MAX_TRIALS = 5
_TOLERANCE = 1.4  # The larger of two figures that agree is at most so many times the smaller.
_CLOSE = 1.25  # Beyond this, a figure that can be adjusted is.
_COLD_US = 250  # Below its ceiling a server's CPUs sleep, and waking them may add this much to a hold or a flush.
_DELIVERIES_MARGIN = 0.2
_QUEUE_MARGIN = 0.35  # in the share of samples
_MIN_PILEUP_QUEUE = 0.25  # the same share, in a twin of a server that had a pile-up
_SATURATED_SHARE = 0.9  # of the twin's ceiling, from which a fixed rate would only measure its own backlog
_CPU_NOISE_US = 75  # On a VM, the cost of sleeping and waking in one commit varies by this much from run to run.
_USUAL_LOOKUP_US = 80.0


def adjusted(observed: Observation, trials: list[tuple[Twin, LoadFigures]], ceiling: float) -> Twin:
    """Return the twin for the next trial, or the same one if nothing is left to adjust.

    The disk comes first, because it changes the other figures.
    """
    server, (twin, measured) = observed.figures, trials[-1]
    if twin.flush_ms and twin.uses_host_disk:
        is_alike = _agree(server.flush_us, measured.flush_us, _CLOSE, 0 if twin.is_saturated else _COLD_US)
        if not is_alike:
            return replace(twin, uses_host_disk=False)
    if not twin.is_saturated and twin.rate > _SATURATED_SHARE * ceiling:
        return replace(twin, is_saturated=True)
    return replace(twin, lookups=_lookups_needed(observed, trials))


def _lookups_needed(observed: Observation, trials: list[tuple[Twin, LoadFigures]]) -> int:
    """Return the number of lookups with which the twin would take the server's CPU time."""
    (twin, measured), real_us = trials[-1], observed.figures.cpu_us
    if not (real_us and measured.cpu_us):
        return twin.lookups
    if _agree(real_us, measured.cpu_us, _CLOSE, _CPU_NOISE_US) and _agree(real_us, measured.cpu_us, _TOLERANCE):
        return twin.lookups
    missing_us = real_us - measured.cpu_us
    if abs(missing_us) > observed.notifier_cpu_us:
        return twin.lookups  # The difference is not in the writers' work.
    lookup_us = _USUAL_LOOKUP_US
    for earlier, figures in trials:
        if earlier.lookups != twin.lookups and figures.cpu_us:
            slope = (measured.cpu_us - figures.cpu_us) / (twin.lookups - earlier.lookups)
            lookup_us = max(slope, _USUAL_LOOKUP_US / 4)
    return min(max(0, twin.lookups + round(missing_us / lookup_us)), MAX_STATEMENTS)


def compare(server: LoadFigures, measured: LoadFigures, is_saturated: bool) -> list[TwinCheck]:
    """Return a check of each figure that the server has. Fewer CPUs than the server's only make a ceiling cautious."""
    cold_us = 0 if is_saturated else _COLD_US
    limits = {
        "commits_per_second": (_TOLERANCE, 0.0),
        "cpu_us": (_TOLERANCE, 0),
        "deliveries": (_TOLERANCE, _DELIVERIES_MARGIN),
        "hold_us": (_TOLERANCE, cold_us),
        "flush_us": (_TOLERANCE, cold_us),
        "queue_share": (1, _QUEUE_MARGIN),
        "cpus": (_TOLERANCE, 0),
    }
    checks = []
    for name, (factor, margin) in limits.items():
        real, imitated = getattr(server, name), getattr(measured, name)
        if real is not None:
            agrees = _agree(real, imitated, factor, margin) or (name == "cpus" and imitated < real)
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
    return differences


def _agree(real: float | None, imitated: float | None, factor: float, margin: float = 0) -> bool | None:
    """Return None if either was not measured."""
    if real is None or imitated is None:
        return None
    return max(real, imitated) <= max(factor * min(real, imitated), min(real, imitated) + margin)
