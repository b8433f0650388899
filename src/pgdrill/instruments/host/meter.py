"""Measure how much of the host's CPU time other programs and the hypervisor take while pgdrill measures.

Other programs' time is what remains after idle time, steal and pgdrill's own processes. That also counts programs
that are too short-lived to be seen, and those outside a container. The list of processes only supplies their names.
"""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pgdrill.postgres.servers.target import own_cpu_seconds
from pgdrill.runs.schema import HostUsage
from pgdrill.system.text import printable

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_KERNEL_THREAD = 0x200000  # PF_KTHREAD, among a process's flags
_MAX_NAMES = 3
_MIN_NAMED_SHARE = 0.1  # of other programs' time
_MIN_NAMED_CORES = 0.05


@dataclass(frozen=True)
class _Process:
    name: str
    parent: int
    in_kernel: bool
    in_own_cgroup: bool
    seconds: float
    children_seconds: float  # the CPU time of the children that it has waited for
    queued_seconds: float  # for which its threads have waited for a CPU


class UsageMeter:
    """Measures from when it is made. Make it and read it while no load runs, since it reads every process."""

    def __init__(self, own_cgroups: Sequence[Path] = ()) -> None:
        """A daemon that a scenario starts is no descendant of pgdrill, but it is in one of `own_cgroups`."""
        self._cpus = os.sched_getaffinity(0)
        self._own_cgroups = own_cgroups
        self._processes = _list_processes(own_cgroups)
        self._started, self._ticks = time.monotonic(), _cpu_ticks(self._cpus)

    def read(self) -> HostUsage | None:
        """Return None where /proc/stat does not account for the CPUs' time, as in some sandboxes."""
        seconds, ticks = time.monotonic() - self._started, _cpu_ticks(self._cpus)
        capacity = seconds * len(self._cpus)
        idle, steal, accounted = ((now - then) / _TICKS_A_SECOND for now, then in zip(ticks, self._ticks, strict=True))
        if accounted < capacity / 2:
            return None
        own, kept_waiting, by_name = _split_cpu_time(self._processes, _list_processes(self._own_cgroups))
        busy = max(0, capacity - idle - steal)
        others = max(0, busy - own)
        min_seconds = max(_MIN_NAMED_SHARE * others, _MIN_NAMED_CORES * seconds)
        busiest = sorted(by_name, key=lambda name: -by_name[name])[:_MAX_NAMES]
        return HostUsage(
            seconds=seconds,
            capacity=capacity,
            busy=busy,
            other_programs=others,
            steal=steal,
            kept_waiting=kept_waiting,
            programs=[name for name in busiest if by_name[name] > min_seconds],
        )


def _split_cpu_time(before: dict[int, _Process], after: dict[int, _Process]) -> tuple[float, float, dict[str, float]]:
    """Return the CPU time of pgdrill's processes, the others' wait for a CPU, and the others' CPU time by name."""
    family = _family(after)
    own = sum(after[pid].seconds + after[pid].children_seconds for pid in family)
    own -= sum(before[pid].seconds + before[pid].children_seconds for pid in _family(before))
    kept_waiting = 0.0
    by_name: defaultdict[str, float] = defaultdict(float)
    for pid, process in after.items():
        earlier = before.get(pid) or replace(process, seconds=0, children_seconds=0, queued_seconds=0)
        seconds = process.seconds - earlier.seconds
        if process.in_kernel:  # Kernel threads count as pgdrill's, because they do its servers' disk writes.
            own += seconds
        elif pid not in family:
            by_name[process.name] += seconds + process.children_seconds - earlier.children_seconds
            kept_waiting += max(0, process.queued_seconds - earlier.queued_seconds)
    return own, kept_waiting, by_name


def _family(processes: dict[int, _Process]) -> set[int]:
    """Return this process, those in its own cgroups, and their descendants."""
    family: set[int] = set()
    generation = {os.getpid(), *(pid for pid, process in processes.items() if process.in_own_cgroup)}
    while generation:
        family |= generation
        generation = {pid for pid, process in processes.items() if process.parent in generation} - family
    return family


def _list_processes(own_cgroups: Sequence[Path]) -> dict[int, _Process]:
    """psutil gives CPU times in ticks of 10 ms, which is more than most of a thousand backends use in a block."""
    members = {int(pid) for cgroup in own_cgroups for pid in (cgroup / "cgroup.procs").read_text().split()}
    processes = {}
    for pid in (int(entry.name) for entry in os.scandir("/proc") if entry.name.isdecimal()):
        with contextlib.suppress(OSError, IndexError):  # it has exited
            name, _, rest = Path(f"/proc/{pid}/stat").read_bytes().partition(b"(")[2].rpartition(b")")
            fields = rest.split()
            processes[pid] = _Process(
                name=printable(os.fsdecode(name)),
                parent=int(fields[1]),
                in_kernel=bool(int(fields[6]) & _KERNEL_THREAD),
                in_own_cgroup=pid in members,
                seconds=own_cpu_seconds(pid),
                children_seconds=(int(fields[13]) + int(fields[14])) / _TICKS_A_SECOND,
                queued_seconds=0 if pid in members else _queued_seconds(pid),
            )
    return processes


def _queued_seconds(pid: int) -> float:
    """Return 0 where the kernel keeps no such count."""
    nanoseconds = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            nanoseconds += int((thread / "schedstat").read_bytes().split()[1])
    return nanoseconds / 1e9


def _cpu_ticks(cpus: set[int]) -> tuple[int, int, int]:
    """Return idle, steal and all ticks. The kernel measures the first two exactly, and only samples other states."""
    labels = {f"cpu{cpu}" for cpu in cpus}
    lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    rows = [[int(field) for field in fields[1:9]] for fields in lines if fields[0] in labels]
    return sum(row[3] + row[4] for row in rows), sum(row[7] for row in rows), sum(map(sum, rows))
