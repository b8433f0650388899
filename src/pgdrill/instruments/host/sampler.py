"""Sample a live server's host. It has a thread of its own, since a server in trouble is slow to answer SQL."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil

from pgdrill.capture.prerequisites import postmaster_of
from pgdrill.capture.recorder import ClosedWindow, Recorded, Recorder, Setup
from pgdrill.errors import Unavailable
from pgdrill.instruments.host import cgroup
from pgdrill.instruments.host.disk import DiskCounters, WalDisk
from pgdrill.instruments.host.owners import Owners, SessionLabels
from pgdrill.instruments.host.processes import cpu_states
from pgdrill.instruments.host.readings import CpuUse, DiskLimit, DiskUse, HostSample, HostSamples, MemoryUse, Pressure
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.system.cgroups import UNIFIED, cgroup_lineage

_MAX_COST = 0.003  # of a core. On a host with thousands of busy processes, samples are further apart to stay below it.
_MAX_INTERVAL_SECONDS = 10
_MAX_BUFFERED_SAMPLES = 300

Key = TypeVar("Key")
Value = TypeVar("Value")
Number = TypeVar("Number", int, float)


@dataclass(frozen=True)
class _Counters:
    """The totals so far. The server's cgroups are looked up each time, since it may be moved."""

    at: float
    clock: float
    cpus: set[int]
    states: tuple[float, float, float]
    quotas: dict[Path, cgroup.CpuQuota]
    memory_limits: dict[Path, cgroup.MemoryLimit]
    disk_limits: dict[tuple[Path, str, str], cgroup.IoLimit]
    own_cgroup: Path | None
    stalls: tuple[float, ...] | None
    swapped_bytes: int
    disk: DiskCounters | None


class HostRecorder(Recorder):
    """Its thread runs between windows too, so `read` may be called after every one."""

    tags = (HostSamples.tag(),)

    def __init__(self, setup: Setup, labels: Callable[[], SessionLabels], mask: NameMasker) -> None:
        super().__init__(setup)
        self._labels, self._mask = labels, mask
        self._samples: deque[HostSample] = deque(maxlen=_MAX_BUFFERED_SAMPLES)
        self._disk: WalDisk | None = None
        self.not_measured: dict[str, str] = {}

    @contextlib.contextmanager
    def sampling(self, interval: float) -> Iterator[None]:
        stopped = threading.Event()
        thread = threading.Thread(target=self._run, args=(interval, stopped), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def read(self, window: ClosedWindow) -> Recorded:
        if samples := [self._samples.popleft() for _ in range(len(self._samples))]:
            yield HostSamples(samples=samples)

    def _run(self, interval: float, stopped: threading.Event) -> None:
        try:
            postmaster = postmaster_of(self.target)
            self._find_disk(postmaster)
            owners, before, pause = Owners(postmaster, self._mask), self._counters(postmaster), interval
            while not stopped.wait(pause):
                cpu_before, after = time.thread_time(), self._counters(postmaster)
                if after.cpus == before.cpus:
                    self._samples.append(self._sample(before, after, owners))
                before = after
                pause = max(interval, min((time.thread_time() - cpu_before) / _MAX_COST, _MAX_INTERVAL_SECONDS))
        except Unavailable as error:
            self.not_measured[HostSamples.tag()] = str(error)
        except OSError as error:
            self.not_measured[HostSamples.tag()] = f"the kernel's counters could not be read: {error.strerror}"

    def _find_disk(self, postmaster: int) -> None:
        try:
            self._disk = WalDisk.of(postmaster)
        except Unavailable as error:
            self.not_measured["the disk of the WAL"] = str(error)

    def _counters(self, postmaster: int) -> _Counters:
        cpus, swap, unified = (
            os.sched_getaffinity(postmaster),
            psutil.swap_memory(),
            cgroup_lineage(postmaster, UNIFIED),
        )
        own_stalls = cgroup.stall_seconds(unified[0]) if len(unified) > 1 else None
        devices = self._disk.limited_devices if self._disk else []
        return _Counters(
            at=time.time(),
            clock=time.monotonic(),
            cpus=cpus,
            states=cpu_states(cpus),
            quotas=cgroup.cpu_quotas(cgroup_lineage(postmaster, "cpu")),
            memory_limits=cgroup.memory_limits(cgroup_lineage(postmaster, "memory")),
            disk_limits=cgroup.disk_limits(cgroup_lineage(postmaster, "blkio"), devices),
            own_cgroup=unified[0] if own_stalls else None,
            stalls=own_stalls or cgroup.stall_seconds(None),
            swapped_bytes=swap.sin + swap.sout,
            disk=self._disk.counters() if self._disk else None,
        )

    def _sample(self, before: _Counters, after: _Counters, owners: Owners) -> HostSample:
        seconds, used = after.clock - before.clock, owners.read(self._labels(), after.cpus)
        idle, steal, accounted = map(_increase, before.states, after.states)
        capacity = seconds * len(after.cpus)
        if capacity > 1 and accounted < capacity / 4:
            raise Unavailable("/proc/stat does not account for the CPUs' time, as in some sandboxes")
        cpu = CpuUse(
            cpus=len(after.cpus),
            idle=idle,
            steal=steal,
            server=min(used.server, capacity),
            passing=min(used.passing, capacity),
            background=min(used.background, capacity),
            queued=used.queued,
            clients=used.clients,
            pgdrill=used.pgdrill,
            quota=min((quota.cpus for quota in after.quotas.values()), default=None),
            throttled=min(seconds, _throttled_seconds(before, after)),
        )
        memory_limits = _pairs(before.memory_limits, after.memory_limits)
        memory = MemoryUse(
            available_bytes=psutil.virtual_memory().available,
            swapped_bytes=_increase(before.swapped_bytes, after.swapped_bytes),
            major_faults=used.major_faults,
            limit_bytes=min((limit.limit_bytes for limit in after.memory_limits.values()), default=None),
            limit_hits=sum(_increase(old.hits, new.hits) for _, old, new in memory_limits),
        )
        return HostSample(
            start=before.at,
            seconds=seconds,
            cpu=cpu,
            memory=memory,
            pressure=_pressure(before, after),
            disk=_disk_use(self._disk, before, after),
            applications=used.applications,
            programs=used.programs,
        )


def _increase(before: Number, after: Number) -> Number:
    """Return 0 for a counter that was reset."""
    return max(before, after) - before


def _pairs(before: Mapping[Key, Value], after: Mapping[Key, Value]) -> list[tuple[Key, Value, Value]]:
    return [(key, before[key], value) for key, value in after.items() if key in before]


def _throttled_seconds(before: _Counters, after: _Counters) -> float:
    """The kernel gives no clock time, but two bounds on it: whole periods, and a sum over the CPUs."""
    bounds = (
        min(new.periods_seconds - old.periods_seconds, new.throttled_seconds - old.throttled_seconds)
        for _, old, new in _pairs(before.quotas, after.quotas)
    )
    return max([0, *bounds])


def _pressure(before: _Counters, after: _Counters) -> Pressure | None:
    if not (before.stalls and after.stalls and before.own_cgroup == after.own_cgroup):
        return None
    cpu, io, memory = map(_increase, before.stalls, after.stalls)
    return Pressure(cpu=cpu, io=io, memory=memory, is_own=after.own_cgroup is not None)


def _disk_use(disk: WalDisk | None, before: _Counters, after: _Counters) -> DiskUse | None:
    if not (disk and before.disk and after.disk):
        return None
    old, new = before.disk, after.disk
    if any(now < then for now, then in zip(new, old, strict=True)):
        return None  # The times have 32 bits, and wrap around.
    limits = _pairs(before.disk_limits, after.disk_limits)
    return DiskUse(
        name=disk.folder.name,
        writes=new.writes - old.writes,
        written_bytes=new.written_bytes - old.written_bytes,
        write_seconds=new.write_seconds - old.write_seconds,
        queue_seconds=new.queue_seconds - old.queue_seconds,
        limits=[DiskLimit(unit, now.per_second, _increase(then.used, now.used)) for (_, _, unit), then, now in limits],
    )
