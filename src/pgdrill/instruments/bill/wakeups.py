"""Whether waking listeners costs enough to matter."""

from pgdrill.instruments.result import Result

_TYPICAL_US = 25  # of a wake-up, where its cost was not measured


def listeners_cores(result: Result) -> float | None:
    cpu_us = result.bill.roles["listener"].costs.cpu_us if result.bill else None
    return cpu_us and result.notifications_per_second and cpu_us * result.notifications_per_second / 1e6


def likely_cores(result: Result, wakeups_per_second: float) -> float:
    """For deciding on harm, never for showing."""
    return listeners_cores(result) or wakeups_per_second * _TYPICAL_US / 1e6
