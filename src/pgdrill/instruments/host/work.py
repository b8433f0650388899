"""What each process has done since the last time that this was asked."""

from collections import defaultdict
from dataclasses import dataclass, replace

from pgdrill.instruments.host.processes import (
    Process,
    Processes,
    list_processes,
    queued_seconds,
    read_process,
    written_bytes,
)


@dataclass
class Work:
    cpu: float
    children_cpu: float  # of the children that ended meanwhile, apart from what earlier calls have counted
    queued: float
    major_faults: int
    written_bytes: int
    is_new: bool


@dataclass
class _Counted:
    """What earlier calls have counted of the processes that have ended. The kernel adds it to their parent's totals."""

    cpu: float = 0
    major_faults: int = 0
    written_bytes: int = 0


class WorkMeter:
    def __init__(self) -> None:
        self.processes: Processes = list_processes()
        self._queued = {pid: queued_seconds(pid) for pid in self.processes}
        self._written = {pid: written_bytes(pid) for pid in self.processes}

    def read(self) -> dict[int, Work]:
        """Return the work of each process that has run."""
        before, after = self.processes, list_processes(self.processes)
        ended = {pid for pid, process in before.items() if pid not in after or after[pid].started != process.started}
        for parent in {before[pid].parent for pid in ended} & after.keys():
            # A parent is read before its children, so it may have waited for one of them since.
            after[parent] = read_process(parent) or after[parent]
        self.processes = after
        counted = self._forget(ended, before)
        return {
            pid: self._work(pid, process, None if pid in ended else before.get(pid), counted[pid])
            for pid, process in after.items()
            if process is not before.get(pid)
        }

    def _forget(self, ended: set[int], before: Processes) -> defaultdict[int, _Counted]:
        """Return what was counted of the processes that have ended, by their nearest living ancestor."""
        counted: defaultdict[int, _Counted] = defaultdict(_Counted)
        for pid in ended:
            process, ancestor = before[pid], before[pid].parent
            while ancestor in ended:
                ancestor = before[ancestor].parent
            counted[ancestor].cpu += process.seconds + process.children_seconds
            counted[ancestor].major_faults += process.major_faults
            counted[ancestor].written_bytes += self._written.pop(pid, 0)
            self._queued.pop(pid, None)
        return counted

    def _work(self, pid: int, process: Process, earlier: Process | None, counted: _Counted) -> Work:
        was = earlier or replace(process, seconds=0, children_seconds=0, major_faults=0)
        queued_before, written_before = self._queued.get(pid, 0), self._written.get(pid, 0)
        self._queued[pid], self._written[pid] = queued_seconds(pid), written_bytes(pid) or written_before
        return Work(
            cpu=max(0, process.seconds - was.seconds),
            children_cpu=max(0, process.children_seconds - was.children_seconds - counted.cpu),
            queued=max(0, self._queued[pid] - queued_before),
            major_faults=max(0, process.major_faults - was.major_faults - counted.major_faults),
            written_bytes=max(0, self._written[pid] - written_before - counted.written_bytes),
            is_new=earlier is None,
        )
