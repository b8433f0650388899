"""The one figure for the CPU time of a NOTIFY. It is taken untraced, and profiles are scaled to it."""

import statistics
from collections.abc import Iterable
from typing import Literal

from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.runs.schema import Load

Unit = Literal["NOTIFY", "transaction"]


def unit_of(evidence: Evidence) -> Unit:
    return "NOTIFY" if any(load.notifications for load in [*evidence.slices, *evidence.traced]) else "transaction"


def units(load: Load, unit: Unit) -> float | None:
    return load.notifications if unit == "NOTIFY" else load.transactions


def cpu_us(evidence: Evidence, unit: Unit) -> float | None:
    used = list(block_cpu(evidence, unit).values()) or _cpu_and_units(evidence.untraced, unit)
    return quotient((cpu * 1e6, count) for cpu, count in used)


def block_cpu(evidence: Evidence, unit: Unit) -> dict[int, tuple[float, float]]:
    """Each block's CPU seconds and units.

    Every restarted slice connects its clients anew, which a long run would not notice. That cost is taken off.
    """
    connecting = [block.connect_only for block in evidence.blocks.values() if block.connect_only]
    found = {}
    for number, block in evidence.blocks.items():
        used = _cpu_and_units(block.slices, unit)
        if fixed := _cpu_and_units([block.connect_only] if block.connect_only else connecting, unit):
            fixed_cpu, fixed_units = (statistics.fmean(column) for column in zip(*fixed, strict=True))
            rest = [(cpu - fixed_cpu, count - fixed_units) for cpu, count in used]
            if all(sum(column) > 0 for column in zip(*rest, strict=True)):
                used = rest
        if used:
            found[number] = (sum(cpu for cpu, _ in used), sum(count for _, count in used))
    return found


def _cpu_and_units(loads: Iterable[Load], unit: Unit) -> list[tuple[float, float]]:
    pairs = ((load.cpu_seconds, units(load, unit)) for load in loads)
    return [(cpu, count) for cpu, count in pairs if cpu is not None and count is not None]
