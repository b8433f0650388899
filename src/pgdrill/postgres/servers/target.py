"""A running server, as recorders see it. Who started it is not their concern."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from pgdrill.runs.schema import Role

Roles = Mapping[int, Role]  # Each process's role, by pid. A process that is not listed is `other`.
MONITOR_NAME = "pgdrill-monitor"  # the application_name of pgdrill's own sessions


@dataclass(frozen=True)
class Target:
    connect: Callable[[], psycopg.Connection[Any]]  # opens a session in autocommit mode, named MONITOR_NAME
    major: int
    postmaster: int | None  # None when the server's processes are out of reach: SQL is all there is.
    cgroup: Path | None = None  # a cgroup v2 that holds the server and nothing else
    unreachable: str = ""  # why `postmaster` is None, and the fix

    def pids(self) -> list[int]:
        """Return the postmaster and its current children."""
        if self.postmaster is None:
            return []
        if self.cgroup:
            return [int(pid) for pid in (self.cgroup / "cgroup.procs").read_text().split()]
        # psutil's children() reads each child's files again, which shows at the edges of a window on a large server.
        parents = {int(entry.name): _parent(int(entry.name)) for entry in os.scandir("/proc") if entry.name.isdecimal()}
        if self.postmaster not in parents:
            return []
        return [self.postmaster, *(pid for pid, parent in parents.items() if parent == self.postmaster)]

    def cpu_seconds(self, pids: Sequence[int] | None = None) -> float | None:
        """Return the server's CPU time so far, including backends that have exited. Passing `pids` saves a scan."""
        if self.postmaster is None:
            return None
        if self.cgroup:
            fields = dict(line.split() for line in (self.cgroup / "cpu.stat").read_text().splitlines())
            return int(fields["usage_usec"]) / 1e6
        try:
            for _ in range(5):  # a child that is reaped meanwhile would count twice, or not at all
                reaped = _reaped_seconds(self.postmaster)
                living = sum(map(own_cpu_seconds, pids or self.pids()))
                if _reaped_seconds(self.postmaster) == reaped:
                    break
        except OSError:
            return None
        return reaped + living


def wal_position(target: Target) -> int | None:
    """Return the WAL insert position in bytes, or None if the server does not answer. Its clients report that."""
    with contextlib.suppress(psycopg.Error), target.connect() as connection:
        return int(next(connection.execute("SELECT pg_current_wal_insert_lsn() - '0/0'"))[0])
    return None


def page_faults(pid: int, *, of_children: bool = False) -> int:
    """Return the minor faults of a process, or of the children that it has waited for. 0 if the process is gone."""
    with contextlib.suppress(OSError):
        return int(_stat(pid)[8 if of_children else 7])
    return 0


def _parent(pid: int) -> int | None:
    with contextlib.suppress(OSError, IndexError):  # it has exited
        return int(_stat(pid)[1])
    return None


def _stat(pid: int) -> list[bytes]:
    """Return the fields after the name, starting with the third that proc_pid_stat(5) lists."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def _reaped_seconds(pid: int) -> float:
    fields = _stat(pid)
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def own_cpu_seconds(pid: int) -> float:
    """Read the process's CPU clock. /proc counts in ticks of 10 ms, more than a listener uses in a slice."""
    with contextlib.suppress(OSError):
        return time.clock_gettime((~pid << 3) | 2)  # what clock_getcpuclockid(3) returns
    return 0
