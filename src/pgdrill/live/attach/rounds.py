"""Capture rounds of windows of a live server into a run folder."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pgdrill.capture.recorder import Setup
from pgdrill.capture.window import Window
from pgdrill.errors import Interrupted, PgdrillError
from pgdrill.instruments.cpu.readings import CpuProfile
from pgdrill.instruments.host.machine import tool_versions
from pgdrill.instruments.registry import TRACED_PASSES
from pgdrill.instruments.syscalls.readings import SyscallCheck
from pgdrill.live.attach.schedule import Schedule
from pgdrill.live.attach.server import CELL, LiveServer
from pgdrill.live.attach.visit import ServerLost, server_errors
from pgdrill.live.attach.windows import UNTRACED, tags_of, traced_windows
from pgdrill.postgres.servers import describe
from pgdrill.postgres.servers.locate import exclusive_cgroup
from pgdrill.runs.schema import Capture, Notice
from pgdrill.runs.writer import RunWriter
from pgdrill.system.progress import Task, warn

_BY_CGROUP = (CpuProfile, SyscallCheck)
"""The readings that may hold whatever is in the server's cgroup."""


@dataclass
class Rounds:
    server: LiveServer
    schedule: Schedule
    passes: Sequence[str]
    writer: RunWriter
    progress: Task
    functions: list[Window] = field(default_factory=list)
    _number = 0

    def take_all(self) -> None:
        """However it ends, what SQL has seen is kept."""
        try:
            with server_errors(), contextlib.closing(self.server.probes):
                self._describe_tools()
                self._take_rounds()
        except (Interrupted, ServerLost):
            rest = self.server.record_sql(UNTRACED, seconds=None)
            with contextlib.suppress(PgdrillError):
                self.writer.add(self._next_name(UNTRACED), rest)
            raise

    def _describe_tools(self) -> None:
        manifest, postmaster = self.writer.run.manifest, self.server.target.postmaster
        manifest.passes = list(self.passes)
        if postmaster:
            manifest.tools = tool_versions()
            manifest.builds[0].build_id = describe.build_id(postmaster)
            manifest.warnings = manifest.warnings + (
                describe.binary_limits(postmaster) if "profile" in self.passes else []
            )

    def _take_rounds(self) -> None:
        schedule, server = self.schedule, self.server
        for name in filter(lambda name: name not in self.passes, TRACED_PASSES):
            self._leave_out(name, f"attach was not asked for it; add --passes {','.join([*self.passes, name])}")
        self._started = started = time.monotonic()
        for number in range(1, schedule.rounds + 1):
            server.probes.attach_missing()
            for window, seconds in traced_windows(self.passes, server, schedule, list(self.functions)):
                if not window.recorders or time.monotonic() - started < schedule.limit(self.passes):
                    with server.probes.detached() if window.alone else contextlib.nullcontext():
                        self._take(window, seconds)
                elif window.pass_name in TRACED_PASSES:
                    self._leave_out(
                        window.pass_name, "the host was too busy to get to it in time; give a longer --time"
                    )
                server.probes.detach_expensive_probes(keep_notify_count=True)
            for seconds in schedule.untraced(started + schedule.seconds * number / schedule.rounds - time.monotonic()):
                server.probes.detach_expensive_probes()
                self._take(UNTRACED, seconds)
            if time.monotonic() - started >= schedule.seconds:
                break  # on a saturated host, one round can take the time of several

    def _take(self, window: Window, seconds: float) -> None:
        server, target, name = self.server, self.server.target, self._next_name(window)
        self.progress.update(window.name, advance=time.monotonic() - self._started - self.progress.done)
        target = replace(target, cgroup=exclusive_cgroup(target.postmaster)) if target.postmaster else target
        capture = server.record(window, Setup(target, seconds), self.writer.run, name)
        load = capture.load
        assert load
        if target.cgroup and target.postmaster and not exclusive_cgroup(target.postmaster):
            text = "Another process joined the server's cgroup during a window, so that window's CPU time is left out."
            load.cpu_seconds = None
            capture.readings = [reading for reading in capture.readings if not isinstance(reading, _BY_CGROUP)]
            capture.warnings.append(Notice("shared-cgroup", text))
        if window in self.functions and capture.not_measured:  # too hot, or not there: no later round tries again
            self.functions.remove(window)
            warn(next(iter(capture.not_measured.values())))
        self.writer.run.manifest.load_seconds += load.seconds
        self.writer.add(name, capture)
        if server.interruption:
            raise server.interruption

    def _next_name(self, window: Window) -> str:
        self._number += 1
        return f"attach.{self._number:03}.{window.name}"

    def _leave_out(self, name: str, reason: str) -> None:
        gap = Capture(cell=CELL, pass_name=name, load=None, not_measured=dict.fromkeys(tags_of(name), reason))
        self.writer.add(f"attach.000.{name}", gap)
