"""Decide whether other programs or the hypervisor took enough of the CPUs to change a measurement."""

from collections import Counter
from collections.abc import Sequence

from pgdrill.runs.schema import HostUsage

MAX_TAKEN_SHARE = 0.1  # of the CPUs' time. On a quiet VM, interrupts and an emulated disk take up to 0.04.
_MAX_DEMAND_SHARE = 0.4  # A hundred backends leave a busy program little time, but with it no CPU is ever idle.
_MIN_BUSY_SHARE = 0.5  # While half of the CPUs are idle, each running process can have a whole core, even with SMT.


def is_busy(usage: HostUsage | None) -> bool:
    if not (usage and usage.capacity):
        return False
    in_use = usage.busy + usage.steal
    taken, demand = usage.other_programs / usage.capacity, (usage.other_programs + usage.kept_waiting) / usage.capacity
    crowded_out = (taken > MAX_TAKEN_SHARE or demand > _MAX_DEMAND_SHARE) and in_use > _MIN_BUSY_SHARE * usage.capacity
    # A load that mostly sleeps wants little CPU time, and a few ticks of steal mean nothing to it.
    stolen = usage.steal > MAX_TAKEN_SHARE * max(in_use, usage.seconds)
    return crowded_out or stolen


def total_usage(usages: Sequence[HostUsage]) -> HostUsage:
    """Add up the usages. The programs that were named most often come first."""
    names = Counter(name for usage in usages for name in usage.programs)
    return HostUsage(
        seconds=sum(usage.seconds for usage in usages),
        capacity=sum(usage.capacity for usage in usages),
        busy=sum(usage.busy for usage in usages),
        other_programs=sum(usage.other_programs for usage in usages),
        steal=sum(usage.steal for usage in usages),
        kept_waiting=sum(usage.kept_waiting for usage in usages),
        programs=[name for name, _ in names.most_common(3)],
    )


def describe_usage(usage: HostUsage) -> str:
    """Return words such as: other programs (gzip, cc1) took 48% of the CPUs' time."""
    if usage.steal > MAX_TAKEN_SHARE * usage.seconds and usage.steal > usage.other_programs:
        return f"the hypervisor gave {usage.steal / usage.capacity:.0%} of the CPUs' time to other machines (steal)"
    names = ", ".join(usage.programs) or "none that pgdrill can see"
    more = ", and wanted much more" if usage.kept_waiting > usage.other_programs else ""
    return f"other programs ({names}) took {usage.other_programs / usage.capacity:.0%} of the CPUs' time{more}"
