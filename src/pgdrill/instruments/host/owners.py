"""Divide the work of a host's processes among the server, its applications, other programs and pgdrill."""

import contextlib
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from pgdrill.instruments.host.processes import family_of
from pgdrill.instruments.host.readings import ApplicationUse, ProgramUse
from pgdrill.instruments.host.work import Work, WorkMeter
from pgdrill.postgres.servers.clients import local_clients
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.runs.schema import Role, SessionId

SessionLabels = Mapping[int, tuple[SessionId, Role]]  # each session's application and role, by the host's pid

_MAX_APPLICATIONS, _MAX_PROGRAMS = 12, 4  # in a sample
_MIN_LISTED_SECONDS, _MIN_LISTED_BYTES = 0.01, 1 << 20  # of a program
_MAX_SEARCHED_BACKENDS = 40
_SEARCH_SECONDS = 10  # between two searches for the server's clients, unless a new program gets busy


@dataclass
class Shares:
    server: float = 0
    passing: float = 0
    background: float = 0
    queued: float = 0
    major_faults: int = 0
    clients: float = 0
    pgdrill: float = 0
    applications: list[ApplicationUse] = field(default_factory=list)
    programs: list[ProgramUse] = field(default_factory=list)


class Owners:
    def __init__(self, postmaster: int, mask: NameMasker) -> None:
        self._postmaster, self._mask = postmaster, mask
        self._meter = WorkMeter()
        self._clients: set[int] = set()
        self._searched_at: dict[int, float] = {}  # for each busy process, when it was last looked for among the clients

    def read(self, labels: SessionLabels, cpus: set[int]) -> Shares:
        """Return what was done since the last call."""
        work, shares = self._meter.read(), Shares()
        server = family_of([self._postmaster], self._meter.processes)
        own = family_of([os.getpid()], self._meter.processes) - server
        self._add_server(shares, {pid: work[pid] for pid in server & work.keys()}, labels)
        shares.pgdrill = sum(work[pid].cpu + work[pid].children_cpu for pid in own & work.keys())
        others = {pid: work[pid] for pid in work.keys() - server - own}
        backends = sorted(server & work.keys() - {self._postmaster}, key=lambda pid: -work[pid].cpu)
        self._find_clients(others, backends)
        self._add_programs(shares, others, cpus)
        return shares

    def _add_server(self, shares: Shares, server: dict[int, Work], labels: SessionLabels) -> None:
        applications: dict[tuple[SessionId, Role], ApplicationUse] = {}
        for pid, work in server.items():
            shares.server += work.cpu + work.children_cpu
            shares.queued += work.queued
            shares.major_faults += work.major_faults
            if pid == self._postmaster or (work.is_new and pid not in labels):
                shares.passing += work.cpu + work.children_cpu
            elif label := labels.get(pid):
                use = applications.setdefault(label, ApplicationUse(who=label[0], role=label[1]))
                use.cpu += work.cpu + work.children_cpu
                use.queued += work.queued
            else:
                shares.background += work.cpu + work.children_cpu
        shares.applications = sorted(applications.values(), key=lambda use: -use.cpu)[:_MAX_APPLICATIONS]

    def _find_clients(self, others: dict[int, Work], backends: list[int]) -> None:
        """Look for the busy programs at the other ends of the busiest backends' sockets."""
        now, processes = time.monotonic(), self._meter.processes
        self._clients &= processes.keys()
        self._searched_at = {pid: at for pid, at in self._searched_at.items() if now - at < _SEARCH_SECONDS}
        busy = [pid for pid, work in others.items() if work.cpu >= _MIN_LISTED_SECONDS and not processes[pid].in_kernel]
        if unknown := set(busy) - self._clients - self._searched_at.keys():
            self._searched_at |= dict.fromkeys(unknown, now)
            self._clients |= local_clients(backends[:_MAX_SEARCHED_BACKENDS], unknown)

    def _add_programs(self, shares: Shares, others: dict[int, Work], cpus: set[int]) -> None:
        programs: dict[str, ProgramUse] = {}
        for pid, work in others.items():
            name = self._meter.processes[pid].name
            use = programs.setdefault(name, ProgramUse(name=self._mask(name)))
            use.written_bytes += work.written_bytes
            if _may_run_on(pid, cpus):
                use.cpu += work.cpu + work.children_cpu
                if pid in self._clients:
                    use.is_client = True
                    shares.clients += work.cpu + work.children_cpu
        busiest = sorted(programs.values(), key=lambda use: -use.cpu)[:_MAX_PROGRAMS]
        shares.programs = [use for use in busiest if use.cpu >= _MIN_LISTED_SECONDS]
        writer = max(programs.values(), key=lambda use: use.written_bytes, default=None)
        if writer and writer.written_bytes >= _MIN_LISTED_BYTES and writer not in shares.programs:
            shares.programs.append(writer)


def _may_run_on(pid: int, cpus: set[int]) -> bool:
    with contextlib.suppress(OSError):
        return not cpus.isdisjoint(os.sched_getaffinity(pid))
    return True
