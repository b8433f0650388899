"""A flush of WAL takes long, and commits that notify flush one at a time."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.host.totals import HostLoad
from pgdrill.instruments.result import Finding
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.host_causes import attribute_cause, harm, megabytes
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import join_quoted, milliseconds
from pgdrill.tables import number

RANK = 8
_MIN_WRITER_SHARE = 0.3  # of the bytes that went to the disk
_LIMIT_FIX = "Raise that limit: IOWriteIOPSMax= or its like in a systemd service, or --device-write-iops in Docker."
_DISK_FIX = (
    "Put pg_wal on a faster disk or on one of its own. In a cloud, check the volume's limits of IOPS and throughput."
)


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    strain = live.strain
    if not (strain.has_slow_flush and strain.host and strain.holder):
        return None
    disk, flush_ms = strain.host.disk, strain.holder.flush_ms or 0
    problem = "Flushes of WAL are slow."
    if strain.holder.is_timed:
        problem = f"A flush of WAL took {number(milliseconds(flush_ms))} ms."
    writers, fix = _other_writers(strain.host), _DISK_FIX
    if disk and (limit := disk.limit) and strain.is_at_disk_limit:
        problem += f" The server's cgroup has a limit of {limit.per_second:,} {limit.unit} a second on {disk.name}, "
        problem += "and is held at it."
        writers, fix = [], _LIMIT_FIX
    elif disk and disk.write_ms is not None:
        problem += f" Its disk, {disk.name}, took {disk.writes_per_second:,.0f} writes and "
        problem += f"{megabytes(disk.written_bytes_per_second)} a second, at {number(milliseconds(disk.write_ms))} ms "
        problem += f"a write and with {number(disk.queue)} requests in its queue."
    if writers:
        problem += f" Much was written by {join_quoted(writers)}."
        fix = f"If {join_quoted(writers)} writes to that disk, slow it down or move it. {fix}"
    finding = make_finding("slow-disk", strain.severity, f"{problem} {harm(strain)}", fix)
    return attribute_cause(finding, strain, programs=writers)


def _other_writers(host: HostLoad) -> list[str]:
    """The kernel counts a process's writes to all disks together."""
    threshold = max(1 << 20, _MIN_WRITER_SHARE * host.disk.written_bytes_per_second) if host.disk else None
    return [program.name for program in host.programs if threshold and program.written_bytes_per_second >= threshold]
