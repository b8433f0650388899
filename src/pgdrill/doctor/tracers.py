"""Run the real recorders on a stand-in for a server: a shell with one busy child."""

import contextlib
import os
import platform
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NoReturn

from pgdrill import __version__
from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.engine import Recording, record
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded, Recorder, Setup
from pgdrill.capture.window import Window
from pgdrill.errors import Unavailable
from pgdrill.instruments.cpu.on_cpu import CpuProfiler
from pgdrill.instruments.cpu.readings import CpuProfile
from pgdrill.instruments.host.machine import describe_host
from pgdrill.instruments.syscalls.names import syscall_names
from pgdrill.instruments.syscalls.syscount import Syscount
from pgdrill.postgres.servers.target import Roles, Target
from pgdrill.profiles.symbols.binaries import open_binary
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Cell, Load, Manifest
from pgdrill.system.paths import PROBES
from pgdrill.system.process import spawn, wait_until
from pgdrill.system.scratch import cgroup_if_allowed, scratch_folder

_BUSY_SECONDS = 0.1
_UPROBE = re.compile(r"^(u(?:ret)?probe:[^:]+:)(\$?\w+)", re.MULTILINE)


class _TrialProbe(ProbeRecorder):
    tags = ("trial",)
    probe = Path(__file__).with_name("trial.bt")

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        for kind in ("tracepoint", "uprobe"):
            if not maps.scalar(f"@{kind}"):
                raise Unavailable(f"bpftrace attached, but its {kind} never fired")
        return ()


class _ShippedProbe(ProbeRecorder):
    """One of probes/*.bt, which only has to attach."""

    max_keys = 1024

    def __init__(self, setup: Setup, path: Path) -> None:
        super().__init__(setup)
        self.tags, self.probe = (path.name,), path

    def _adapt_source(self, source: str) -> str:
        """Point each uprobe at a builtin that the shell does not call, in place of PostgreSQL's function.

        Otherwise bpftrace would drop the uprobe, and the kernel would never check its program. `-d` loads nothing, and
        0.17 has no `--dry-run`. A parameter can name a function, but whoever runs a probe by hand would have to list
        up to seven of them.
        """
        names = (function.name for function in open_binary(f"/proc/{self.target.postmaster}/exe", Path("/")).functions)
        builtins = (name for name in names if re.fullmatch(r"(?!kill|wait|colon)[a-z]+_builtin", name))
        stand_ins: defaultdict[str, str] = defaultdict(lambda: next(builtins))
        return _UPROBE.sub(lambda match: match[1] + stand_ins[match[2]], super()._adapt_source(source))

    def read(self, window: ClosedWindow) -> Recorded:
        return ()


class _TrialSyscount(Syscount):
    def read(self, window: ClosedWindow) -> Recorded:
        """Debian 12's syscount gives only numbers on arm64."""
        numbers = (number for number, name in syscall_names(platform.machine()).items() if name == "kill")
        if "kill" not in self.output.split() and not any(f"[unknown: {number}]" in self.output for number in numbers):
            raise Unavailable("syscount ran, but missed the stand-in's calls; install the build from libbpf-tools")
        return ()


def try_bpftrace() -> None:
    _record(_TrialProbe)
    probes = [partial(_ShippedProbe, path=path) for path in sorted(PROBES.glob("*.bt"))]
    at_once = len(os.sched_getaffinity(0))  # More would compete for the CPUs, and run out of time to attach.
    for first in range(0, len(probes), at_once):
        _record(*probes[first : first + at_once], busy=False)


def try_bcc() -> None:
    _record(_TrialSyscount)


def try_perf() -> None:
    """Look for a recursive call in the shell, because on arm64 its child's stacks now and then stop short of main."""
    if not re.search(r";execute_command_internal;.*;execute_command_internal\b", _record(CpuProfiler)):
        raise Unavailable("perf recorded no stack with its callers; install a perf built with DWARF unwinding")


def _record(*recorders: Callable[[Setup], Recorder], busy: bool = True) -> str:
    """Record one window of the stand-in, and return the folded stacks of any CPU profile."""
    manifest = Manifest(kind="attach", pgdrill=__version__, started="", command=[], host=describe_host())
    with _stand_in(busy) as target, scratch_folder() as folder:

        def run_load() -> tuple[Load, Roles]:
            started, goal = time.monotonic(), (target.cpu_seconds() or 0) + _BUSY_SECONDS
            if busy:
                wait_until(lambda: (target.cpu_seconds() or 0) >= goal, timeout=10, interval=0.05)
            return Load(seconds=time.monotonic() - started, transactions=None, notifications=None), {}

        run, cell = Run(folder, manifest, {}, []), Cell(scenario="trial", build="shell")
        capture = record(Recording(Window("trial", recorders), Setup(target, seconds=3), cell, run, "trial"), run_load)
        if capture.not_measured:
            first, *others = capture.not_measured
            reason = capture.not_measured[first]
            raise Unavailable(f"{reason} (so too {', '.join(others)})" if others else reason)
        return "".join(run.file(cpu.path).read_text(errors="replace") for cpu in capture.readings_of(CpuProfile))


@contextlib.contextmanager
def _stand_in(busy: bool) -> Iterator[Target]:
    """Start the shell. Unless `busy`, its child sleeps, and leaves the CPUs to bpftrace's compiler."""

    def no_sql() -> NoReturn:
        raise Unavailable("the stand-in is no database")

    child = "while kill -0 $$; do :; done" if busy else "sleep infinity"
    with cgroup_if_allowed() as cgroup, spawn(["bash", "-c", f"{child} & wait"], cgroup=cgroup) as shell:
        target = Target(no_sql, 0, shell.pid, cgroup)
        wait_until(lambda: len(target.pids()) > 1, timeout=10)
        yield target
