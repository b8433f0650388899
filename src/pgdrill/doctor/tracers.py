"""Run the real collectors on a stand-in for a server: a shell with one busy child."""

import contextlib
import os
import platform
import re
import time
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
from pgdrill.runs.schema import Cell, Load, Manifest
from pgdrill.runs.writer import write_run
from pgdrill.system.paths import PROBES
from pgdrill.system.process import spawn, wait_until
from pgdrill.system.scratch import cgroup_if_allowed, scratch_folder

_BUSY_SECONDS = 0.1


class _TrialProbe(ProbeRecorder):
    tags = ("trial",)
    probe = Path(__file__).with_name("trial.bt")

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        for kind in ("tracepoint", "uprobe"):
            if not maps.scalar(f"@{kind}"):
                raise Unavailable(f"bpftrace attached, but its {kind} never fired")
        return ()


class _ShippedProbe(ProbeRecorder):
    """It only has to attach. The shell's idle builtins stand in for PostgreSQL's functions."""

    gated = False
    max_keys = 1024

    def __init__(self, setup: Setup, path: Path) -> None:
        super().__init__(setup)
        self.tags, self.probe = (path.name,), path

    def _adapted(self, text: str) -> str:
        """Name the shell's functions in place of the server's. bpftrace takes no parameter for all of them at once."""
        shell = open_binary(f"/proc/{self.target.postmaster}/exe", Path("/"))
        spare = [one.name for one in shell.functions if re.fullmatch(r"(?!kill|wait|colon)[a-z]+_builtin", one.name)]
        taken: dict[str, str] = {}
        return re.sub(
            r"(?m)^(u(?:ret)?probe:[^:]+:)(\$?\w+)",
            lambda found: found[1] + taken.setdefault(found[2], spare[len(taken)]),
            super()._adapted(text),
        )

    def read(self, window: ClosedWindow) -> Recorded:
        return ()


class _TrialSyscount(Syscount):
    def interpret(self, output: str, window: ClosedWindow) -> Recorded:
        """Debian 12's gives only numbers on arm64."""
        numbers = (number for number, name in syscall_names(platform.machine()).items() if name == "kill")
        if "kill" not in output.split() and not any(f"[unknown: {number}]" in output for number in numbers):
            raise Unavailable("syscount ran, but missed the stand-in's calls; install the build from libbpf-tools")
        return ()


def try_bpftrace() -> None:
    _record(_TrialProbe)
    probes = [partial(_ShippedProbe, path=path) for path in sorted(PROBES.glob("*.bt"))]
    at_once = len(os.sched_getaffinity(0))  # each has only so long to attach
    for first in range(0, len(probes), at_once):
        _record(*probes[first : first + at_once], busy=False)


def try_bcc() -> None:
    _record(_TrialSyscount)


def try_perf() -> None:
    """The shell calls this function within itself. On arm64, its child's stacks now and then stop short of main."""
    if not re.search(r";execute_command_internal;.*;execute_command_internal\b", _record(CpuProfiler)):
        raise Unavailable("perf recorded no stack with its callers; install a perf built with DWARF unwinding")


def _record(*recorders: Callable[[Setup], Recorder], busy: bool = True) -> str:
    """Returns the folded stacks, if the collector takes any."""
    manifest = Manifest(kind="attach", pgdrill=__version__, started="", command=[], host=describe_host())
    with _stand_in(busy) as target, scratch_folder() as folder, write_run(folder / "run", manifest) as writer:

        def observe() -> tuple[Load, Roles]:
            started, enough = time.monotonic(), (target.cpu_seconds() or 0) + _BUSY_SECONDS * busy
            wait_until(lambda: (target.cpu_seconds() or 0) >= enough, timeout=10, interval=0.05)
            return Load(seconds=time.monotonic() - started, transactions=None, notifications=None), {}

        cell = Cell(scenario="trial", build="shell")
        result = record(
            Recording(Window("trial", recorders), Setup(target, seconds=3), cell, writer.run, "trial"), observe
        )
        for reason in result.not_measured.values():
            others = list(result.not_measured)[1:]
            raise Unavailable(f"{reason} (so too {', '.join(others)})" if others else reason)
        profiles = (reading for reading in result.readings if isinstance(reading, CpuProfile))
        return "".join(writer.run.file(profile.path).read_text(errors="replace") for profile in profiles)


@contextlib.contextmanager
def _stand_in(busy: bool) -> Iterator[Target]:
    """Where nothing is counted it sleeps, and leaves the CPUs to bpftrace's compiler."""

    def no_sql() -> NoReturn:
        raise Unavailable("the stand-in is no database")

    with contextlib.ExitStack() as stack:
        cgroup = stack.enter_context(cgroup_if_allowed())
        child = "while kill -0 $$; do :; done" if busy else "sleep infinity"
        shell = stack.enter_context(spawn(["bash", "-c", f"{child} & wait"], cgroup=cgroup))
        target = Target(no_sql, 0, shell.pid, cgroup)
        wait_until(lambda: len(target.pids()) > 1, timeout=10)
        yield target
