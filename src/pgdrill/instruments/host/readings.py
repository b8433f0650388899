"""What a run folder stores of a live server's host. Times are in seconds, and counts are totals over a sample."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct

from pgdrill.runs.bounds import MARGIN
from pgdrill.runs.schema import Extent, Limit, Reading, Role, SessionId


class ApplicationUse(Struct, kw_only=True, omit_defaults=True):
    """What the backends of one application's sessions used."""

    who: SessionId  # with pid 0
    role: Role  # as far as it was known then
    cpu: float = 0
    queued: float = 0  # for which they were ready to run, and had no CPU or were throttled


class ProgramUse(Struct, kw_only=True, omit_defaults=True):
    """What the processes of one name used. They are neither the server's nor pgdrill's."""

    name: str
    is_client: bool = False  # whether they have a session on the server
    cpu: float = 0
    written_bytes: int = 0


class CpuUse(Struct, kw_only=True):
    """The time of the CPUs on which the server may run."""

    cpus: Annotated[int, Meta(gt=0)]
    idle: float
    steal: float
    server: float
    passing: float  # the part of `server` that the postmaster used, and backends that began or ended in the sample
    background: float = 0  # the part for its other processes that serve no application, such as the checkpointer
    queued: float  # for which the server's processes were ready to run, and had no CPU or were throttled
    clients: float  # of programs on this host that have a session on the server
    pgdrill: float
    quota: float | None = None  # the CPUs that the server's cgroup may use
    throttled: float = 0  # the clock time for which the quota stopped it


class Pressure(Struct, kw_only=True):
    """The time in which some task was stalled for want of each: in the server's cgroup v2, or else on the host."""

    cpu: float
    io: float
    memory: float
    is_own: bool  # whether these are the cgroup's


class MemoryUse(Struct, kw_only=True):
    available_bytes: int  # on the host, at the end of the sample
    swapped_bytes: int  # in and out, by the whole host
    major_faults: int  # of the server
    limit_bytes: int | None = None  # of the server's cgroup
    limit_hits: int = 0  # times that the cgroup had to give up memory to stay within its limit


class DiskLimit(Struct, frozen=True):
    """A limit that the server's cgroup has on the disk."""

    unit: str  # "writes" or "bytes written"
    per_second: Annotated[int, Meta(gt=0)]
    count: int  # that the cgroup used


class DiskUse(Struct, kw_only=True):
    """The device that holds the WAL, whoever used it."""

    name: str
    writes: int  # flushes included
    written_bytes: int
    write_seconds: float  # that the writes took together; a cgroup's limit holds them back before this is counted
    queue_seconds: float  # the same for all requests, so its share of the time is the mean length of the queue
    limits: list[DiskLimit] = []


class HostSample(Struct, kw_only=True):
    start: float  # Unix time
    seconds: Annotated[float, Meta(gt=0)]
    cpu: CpuUse
    memory: MemoryUse
    pressure: Pressure | None = None  # The kernel may not keep these figures.
    disk: DiskUse | None = None
    applications: list[ApplicationUse] = []
    programs: list[ProgramUse] = []

    @property
    def capacity(self) -> float:
        return self.seconds * self.cpu.cpus

    @property
    def busy(self) -> float:
        return max(0, self.capacity - self.cpu.idle - self.cpu.steal)

    @property
    def other_programs(self) -> float:
        """The CPU time that remains. That also counts programs that cannot be seen, as from within a container."""
        return max(0, self.busy - self.cpu.server - self.cpu.clients - self.cpu.pgdrill)


class HostSamples(Reading, kw_only=True, tag="host"):
    samples: list[HostSample]

    def limits(self, extent: Extent) -> Iterator[Limit]:
        for sample in self.samples:
            seconds, cpu = MARGIN * sample.seconds + 0.5, sample.cpu
            yield "the seconds of one use of the CPUs", max(cpu.idle, cpu.steal, cpu.server), seconds * cpu.cpus
            yield "the seconds for which the server was throttled", cpu.throttled, seconds
