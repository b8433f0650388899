"""Read the kernel's counters of every process, and of the CPUs. Of a command line only the program's name is read."""

import contextlib
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pgdrill.postgres.servers.target import own_cpu_seconds
from pgdrill.system.text import printable

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_KERNEL_THREAD = 0x200000  # PF_KTHREAD, among a process's flags


@dataclass(frozen=True)
class Process:
    name: str
    parent: int
    started: int  # in ticks since boot, which tells two processes with one pid apart
    in_kernel: bool
    seconds: float
    children_seconds: float  # the CPU time of the children that it has waited for
    major_faults: int  # theirs included


Processes = Mapping[int, Process]


def list_processes(earlier: Processes | None = None) -> dict[int, Process]:
    """Return every process. One that has not run since `earlier` is not read again, which saves most of the time."""
    processes = {}
    for pid in (int(entry.name) for entry in os.scandir("/proc") if entry.name.isdecimal()):
        if earlier and pid in earlier and earlier[pid].seconds == own_cpu_seconds(pid):
            processes[pid] = earlier[pid]
        elif process := read_process(pid):
            processes[pid] = process
    return processes


def read_process(pid: int) -> Process | None:
    """Return None if it has exited. psutil gives CPU times in ticks of 10 ms, which is more than most backends use."""
    with contextlib.suppress(OSError, IndexError):
        seconds = own_cpu_seconds(pid)
        name, _, rest = _read(f"/proc/{pid}/stat").partition(b"(")[2].rpartition(b")")
        fields = rest.split()
        return Process(
            name=printable(os.fsdecode(name)),
            parent=int(fields[1]),
            started=int(fields[19]),
            in_kernel=bool(int(fields[6]) & _KERNEL_THREAD),
            seconds=seconds,
            children_seconds=(int(fields[13]) + int(fields[14])) / _TICKS_A_SECOND,
            major_faults=int(fields[9]) + int(fields[10]),
        )
    return None


def family_of(ancestors: Iterable[int], processes: Processes) -> set[int]:
    """Return these processes and their descendants."""
    family: set[int] = set()
    generation = processes.keys() & ancestors
    while generation:
        family |= generation
        generation = {pid for pid, process in processes.items() if process.parent in generation} - family
    return family


def queued_seconds(pid: int, thread: int | None = None) -> float:
    """Return for how long a thread, by default the first, has waited for a CPU. 0 if the kernel does not tell."""
    with contextlib.suppress(OSError, IndexError):
        return int(_read(f"/proc/{pid}/task/{thread or pid}/schedstat").split()[1]) / 1e9
    return 0


def written_bytes(pid: int) -> int:
    """Return what a process has written to files on disks. 0 if this user may not know, as while pgdrill logs in."""
    with contextlib.suppress(OSError, IndexError):
        return int(_read(f"/proc/{pid}/io").partition(b"\nwrite_bytes:")[2].split()[0])
    return 0


def cpu_states(cpus: Collection[int]) -> tuple[float, float, float]:
    """Return the seconds idle, stolen and in all. The kernel measures the first two exactly, and samples the rest."""
    labels = {f"cpu{cpu}" for cpu in cpus}
    lines = (line.split() for line in Path("/proc/stat").read_text().splitlines() if line.startswith("cpu"))
    rows = [[int(field) / _TICKS_A_SECOND for field in fields[1:9]] for fields in lines if fields[0] in labels]
    return sum(row[3] + row[4] for row in rows), sum(row[7] for row in rows), sum(map(sum, rows))


def _read(path: str) -> bytes:
    """Read a small file. With thousands of them, pathlib would take twice as long."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.read(4096)
