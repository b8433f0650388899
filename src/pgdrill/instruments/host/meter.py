"""Measure how much of the host's CPU time other programs and the hypervisor take while a scenario is timed.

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

from pgdrill.instruments.host.processes import Processes, cpu_states, family_of, list_processes, queued_seconds
from pgdrill.runs.schema import HostUsage

_MAX_NAMES = 3
_MIN_NAMED_SHARE = 0.1  # of other programs' time
_MIN_NAMED_CORES = 0.05


@dataclass(frozen=True)
class _Snapshot:
    processes: Processes
    own: set[int]  # this process, those in its own cgroups, and their descendants
    queued: dict[int, float]  # the seconds for which each other process's threads have waited for a CPU

    @property
    def own_seconds(self) -> float:
        return sum(self.processes[pid].seconds + self.processes[pid].children_seconds for pid in self.own)


class UsageMeter:
    """Measures from when it is made. Make it and read it while no load runs, since it reads every process."""

    def __init__(self, own_cgroups: Sequence[Path] = ()) -> None:
        """A daemon that a scenario starts is no descendant of pgdrill, but it is in one of `own_cgroups`."""
        self._cpus = os.sched_getaffinity(0)
        self._own_cgroups = own_cgroups
        self._before = _snapshot(own_cgroups)
        self._started, self._states = time.monotonic(), cpu_states(self._cpus)

    def read(self) -> HostUsage | None:
        """Return None where /proc/stat does not account for the CPUs' time, as in some sandboxes."""
        seconds, states = time.monotonic() - self._started, cpu_states(self._cpus)
        capacity = seconds * len(self._cpus)
        idle, steal, accounted = (now - then for now, then in zip(states, self._states, strict=True))
        if accounted < capacity / 2:
            return None
        own, kept_waiting, by_name = _split_cpu_time(self._before, _snapshot(self._own_cgroups))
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


def _split_cpu_time(before: _Snapshot, after: _Snapshot) -> tuple[float, float, dict[str, float]]:
    """Return the CPU time of pgdrill's processes, the others' wait for a CPU, and the others' CPU time by name."""
    own, kept_waiting = after.own_seconds - before.own_seconds, 0.0
    by_name: defaultdict[str, float] = defaultdict(float)
    for pid, process in after.processes.items():
        earlier = before.processes.get(pid) or replace(process, seconds=0, children_seconds=0)
        seconds = process.seconds - earlier.seconds
        if process.in_kernel:  # Kernel threads count as pgdrill's, because they do its servers' disk writes.
            own += seconds
        elif pid not in after.own:
            by_name[process.name] += seconds + process.children_seconds - earlier.children_seconds
            kept_waiting += max(0, after.queued[pid] - before.queued.get(pid, 0))
    return own, kept_waiting, by_name


def _snapshot(own_cgroups: Sequence[Path]) -> _Snapshot:
    members = {int(pid) for cgroup in own_cgroups for pid in (cgroup / "cgroup.procs").read_text().split()}
    processes = list_processes()
    own = family_of({os.getpid(), *members}, processes)
    return _Snapshot(processes, own, {pid: _threads_queued_seconds(pid) for pid in processes.keys() - own})


def _threads_queued_seconds(pid: int) -> float:
    with contextlib.suppress(OSError):  # it has exited
        return sum(queued_seconds(pid, int(thread.name)) for thread in Path(f"/proc/{pid}/task").iterdir())
    return 0
