"""The server has too little memory, so the kernel takes pages from it that it must then read again."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.host.totals import HostLoad
from pgdrill.instruments.result import Finding
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.host_causes import attribute_cause, harm, megabytes
from pgdrill.live.results import LiveResult

RANK = 3
_STALLED_WITH_QUEUE, _STALLED_ALONE = 0.1, 0.4  # shares of the time
_MIN_FAULTS, _MIN_FAULTS_ALONE = 20, 200  # a second; the second is for a kernel that keeps no pressure figures
_LIMIT_FIX = (
    "Raise that limit: MemoryMax= of a systemd service, --memory of Docker, or the memory limit of a Kubernetes pod. "
    "Or lower shared_buffers, work_mem or the number of connections."
)
_HOST_FIX = "Add memory, or move other programs away. Or lower shared_buffers, work_mem or the number of connections."


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    strain = live.strain
    if not strain.host or not _is_short_of_memory(strain.host, has_queue=bool(strain.pileups)):
        return None
    memory, stalled = strain.host.memory, strain.host.pressure.memory
    if memory.limit_bytes and memory.limit_hits_per_second:
        problem, fix = f"The server's cgroup is at its memory limit of {megabytes(memory.limit_bytes)}.", _LIMIT_FIX
    else:
        problem, fix = f"The host is short of memory, with {megabytes(memory.available_bytes)} available.", _HOST_FIX
    problem += f" The server had {memory.major_faults_per_second:,.0f} major page faults a second"
    if memory.swapped_bytes_per_second:
        problem += f", the host swapped {megabytes(memory.swapped_bytes_per_second)} a second"
    problem += "." if stalled is None else f", and processes were stalled for memory for {stalled:.0%} of the time."
    problem += f" {harm(strain)}" if strain.pileups else ""
    return attribute_cause(make_finding("memory-pressure", strain.severity, problem, fix), strain)


def _is_short_of_memory(host: HostLoad, *, has_queue: bool) -> bool:
    """A cgroup that is full of cached files is always at its limit, so only stalls and faults show harm."""
    memory, stalled = host.memory, host.pressure.memory
    if stalled is None:
        return has_queue and memory.major_faults_per_second >= _MIN_FAULTS_ALONE
    # The host's figure may be that of another program, in a cgroup of its own.
    is_affected = host.has_own_pressure or memory.limit_hits_per_second or memory.major_faults_per_second >= _MIN_FAULTS
    return bool(is_affected) and stalled >= (_STALLED_WITH_QUEUE if has_queue else _STALLED_ALONE)
