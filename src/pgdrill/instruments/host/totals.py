"""A host's samples, summed up. The fields are keys of the JSON, and CPU time is in cores: seconds for each second."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.host.readings import ApplicationUse, HostSample, HostSamples, ProgramUse
from pgdrill.runs.schema import Capture, Role, SessionId

_MAX_LISTED = 20  # applications, or programs


@dataclass(frozen=True)
class ApplicationLoad:
    who: SessionId  # with pid 0
    role: Role
    cores: float
    queued: float  # the mean number of its backends that waited for a CPU


@dataclass(frozen=True)
class ProgramLoad:
    name: str
    is_client: bool
    cores: float
    written_bytes_per_second: float


@dataclass(frozen=True)
class CpuLoad:
    cpus: float
    busy: float
    steal: float
    server: float
    passing: float  # the part of `server` for backends that came and went, and for starting them
    background: float  # the part for its processes that serve no application
    clients: float  # programs on this host that have a session on the server
    other_programs: float
    pgdrill: float
    queued: float  # the mean number of the server's processes that waited for a CPU, or were throttled
    quota: float | None
    throttled: float  # a share of the time


@dataclass(frozen=True)
class PressureShares:
    """The shares of the time in which some task was stalled for want of each."""

    cpu: float | None = None
    io: float | None = None
    memory: float | None = None


@dataclass(frozen=True)
class MemoryLoad:
    available_bytes: int  # at the least
    limit_bytes: int | None
    limit_hits_per_second: float
    major_faults_per_second: float
    swapped_bytes_per_second: float


@dataclass(frozen=True)
class DiskLimitLoad:
    unit: str
    per_second: int
    used: float  # a share of the limit


@dataclass(frozen=True)
class DiskLoad:
    name: str
    writes_per_second: float
    written_bytes_per_second: float
    write_ms: float | None  # the mean; None if nothing was written
    queue: float  # the mean number of requests
    limit: DiskLimitLoad | None  # the one that was most used


@dataclass(frozen=True)
class HostLoad:
    seconds: float
    cpu: CpuLoad
    memory: MemoryLoad
    pressure: PressureShares
    has_own_pressure: bool  # whether `pressure` is that of the server's cgroup, and not of the whole host
    disk: DiskLoad | None
    applications: list[ApplicationLoad]  # the busiest first, like `programs`
    programs: list[ProgramLoad]


def host_samples(captures: Sequence[Capture]) -> list[HostSample]:
    return [
        sample for capture in captures for reading in capture.readings_of(HostSamples) for sample in reading.samples
    ]


def host_load(samples: Sequence[HostSample]) -> HostLoad | None:
    """Return None if the host was not sampled."""
    seconds = sum(sample.seconds for sample in samples)
    if seconds <= 0:
        return None

    def rate(amount: Callable[[HostSample], float]) -> float:
        return sum(map(amount, samples)) / seconds

    cpu = CpuLoad(
        cpus=rate(lambda sample: sample.capacity),
        busy=rate(lambda sample: sample.busy),
        steal=rate(lambda sample: sample.cpu.steal),
        server=rate(lambda sample: sample.cpu.server),
        passing=rate(lambda sample: sample.cpu.passing),
        background=rate(lambda sample: sample.cpu.background),
        clients=rate(lambda sample: sample.cpu.clients),
        other_programs=rate(lambda sample: sample.other_programs),
        pgdrill=rate(lambda sample: sample.cpu.pgdrill),
        queued=rate(lambda sample: sample.cpu.queued),
        quota=samples[-1].cpu.quota,
        throttled=rate(lambda sample: sample.cpu.throttled),
    )
    memory = MemoryLoad(
        available_bytes=min(sample.memory.available_bytes for sample in samples),
        limit_bytes=samples[-1].memory.limit_bytes,
        limit_hits_per_second=rate(lambda sample: sample.memory.limit_hits),
        major_faults_per_second=rate(lambda sample: sample.memory.major_faults),
        swapped_bytes_per_second=rate(lambda sample: sample.memory.swapped_bytes),
    )
    stalls = [(sample.pressure, sample.seconds) for sample in samples if sample.pressure]
    pressure = PressureShares(
        cpu=quotient((min(stall.cpu, length), length) for stall, length in stalls),
        io=quotient((min(stall.io, length), length) for stall, length in stalls),
        memory=quotient((min(stall.memory, length), length) for stall, length in stalls),
    )
    return HostLoad(
        seconds=seconds,
        cpu=cpu,
        memory=memory,
        pressure=pressure,
        has_own_pressure=bool(stalls) and all(stall.is_own for stall, _ in stalls),
        disk=_disk_load(samples),
        applications=_applications(samples, seconds),
        programs=_programs(samples, seconds),
    )


def _disk_load(samples: Sequence[HostSample]) -> DiskLoad | None:
    disks = [sample.disk for sample in samples if sample.disk]
    seconds = sum(sample.seconds for sample in samples if sample.disk)
    if seconds <= 0:
        return None
    counts: defaultdict[tuple[str, int], list[tuple[float, float]]] = defaultdict(list)
    for sample in samples:
        for limit in sample.disk.limits if sample.disk else []:
            counts[limit.unit, limit.per_second].append((limit.count, limit.per_second * sample.seconds))
    limits = [DiskLimitLoad(unit, per_second, quotient(pairs) or 0) for (unit, per_second), pairs in counts.items()]
    return DiskLoad(
        name=disks[-1].name,
        writes_per_second=sum(disk.writes for disk in disks) / seconds,
        written_bytes_per_second=sum(disk.written_bytes for disk in disks) / seconds,
        write_ms=quotient((1000 * disk.write_seconds, disk.writes) for disk in disks),
        queue=sum(disk.queue_seconds for disk in disks) / seconds,
        limit=max(limits, key=lambda limit: limit.used, default=None),
    )


def _applications(samples: Sequence[HostSample], seconds: float) -> list[ApplicationLoad]:
    groups: defaultdict[tuple[SessionId, Role], list[ApplicationUse]] = defaultdict(list)
    for use in (use for sample in samples for use in sample.applications):
        groups[use.who, use.role].append(use)
    loads = [
        ApplicationLoad(
            who=who,
            role=role,
            cores=sum(use.cpu for use in uses) / seconds,
            queued=sum(use.queued for use in uses) / seconds,
        )
        for (who, role), uses in groups.items()
    ]
    return sorted(loads, key=lambda load: -load.cores)[:_MAX_LISTED]


def _programs(samples: Sequence[HostSample], seconds: float) -> list[ProgramLoad]:
    groups: defaultdict[str, list[ProgramUse]] = defaultdict(list)
    for use in (use for sample in samples for use in sample.programs):
        groups[use.name].append(use)
    loads = [
        ProgramLoad(
            name=name,
            is_client=any(use.is_client for use in uses),
            cores=sum(use.cpu for use in uses) / seconds,
            written_bytes_per_second=sum(use.written_bytes for use in uses) / seconds,
        )
        for name, uses in groups.items()
    ]
    return sorted(loads, key=lambda load: -load.cores)[:_MAX_LISTED]
