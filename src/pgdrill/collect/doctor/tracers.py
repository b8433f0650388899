"""Run the real collectors on a stand-in for a server: a shell with one busy child."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from pgdrill import __version__
from pgdrill.collect.collectors.base import Collector
from pgdrill.collect.collectors.bpftrace import ProbeCollector
from pgdrill.collect.collectors.cpu_profile import CpuProfiler
from pgdrill.collect.collectors.probe_output import Maps
from pgdrill.collect.collectors.syscount import Syscount
from pgdrill.collect.host import describe_host
from pgdrill.collect.passes import Window, capture
from pgdrill.collect.target import Roles, Target
from pgdrill.errors import Unavailable
from pgdrill.runs.schema import Cell, CpuProfile, Load, Manifest
from pgdrill.runs.writer import write_run
from pgdrill.system.process import spawn, wait_until
from pgdrill.system.scratch import scratch_cgroup, scratch_folder

_BUSY_SECONDS = 0.1


class _TrialProbe(ProbeCollector):
    tags = ("trial",)
    probe = Path(__file__).with_name("trial.bt")

    def interpret(self, maps: Maps) -> None:
        for kind in ("tracepoint", "uprobe"):
            if not maps.scalar(f"@{kind}"):
                raise Unavailable(f"bpftrace attached, but its {kind} never fired")


class _TrialSyscount(Syscount):
    def interpret(self, output: str) -> None:
        if "kill" not in output.split():
            raise Unavailable("syscount ran, but missed the stand-in's calls; install the build from libbpf-tools")


def try_bpftrace() -> None:
    _record(_TrialProbe)


def try_bcc() -> None:
    _record(_TrialSyscount)


def try_perf() -> None:
    if ";main;" not in _record(CpuProfiler):
        raise Unavailable("perf recorded no stack that reaches main(); install a perf built with DWARF unwinding")


def _record(collector: type[Collector]) -> str:
    """Returns the folded stacks, if the collector takes any."""
    manifest = Manifest(kind="attach", pgdrill=__version__, started="", command=[], host=describe_host())
    with _stand_in() as target, scratch_folder() as folder, write_run(folder / "run", manifest) as writer:

        def observe() -> tuple[Load, Roles]:
            started, enough = time.monotonic(), (target.cpu_seconds() or 0) + _BUSY_SECONDS
            wait_until(lambda: (target.cpu_seconds() or 0) >= enough, timeout=10, interval=0.05)
            return Load(seconds=time.monotonic() - started, transactions=None, notifications=None), {}

        window = Window("trial", "trial", (collector,))
        result = capture(window, target, Cell(scenario="trial", build="shell"), writer, "trial", observe)
        for reason in result.not_measured.values():
            raise Unavailable(reason)
        profiles = (reading for reading in result.readings if isinstance(reading, CpuProfile))
        return "".join(writer.run.file(profile.path).read_text(errors="replace") for profile in profiles)


@contextlib.contextmanager
def _stand_in() -> Iterator[Target]:
    def no_sql() -> NoReturn:
        raise Unavailable("the stand-in is no database")

    with contextlib.ExitStack() as stack:
        try:
            cgroup = stack.enter_context(scratch_cgroup())
        except Unavailable:
            cgroup = None
        shell = stack.enter_context(spawn(["bash", "-c", "while kill -0 $$; do :; done & wait"], cgroup=cgroup))
        target = Target(no_sql, 0, shell.pid, cgroup)
        wait_until(lambda: len(target.pids()) > 1, timeout=10)
        yield target
