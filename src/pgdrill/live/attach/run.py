"""An attach from start to end: rounds of windows of a live server, written into a run folder."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pgdrill.capture.recorder import Setup
from pgdrill.capture.window import Window
from pgdrill.errors import Interrupted, PgdrillError
from pgdrill.instruments.cpu.readings import CpuProfile
from pgdrill.instruments.functions.recorder import function_windows
from pgdrill.instruments.host.machine import tool_versions
from pgdrill.instruments.registry import TRACED_PASSES
from pgdrill.instruments.syscalls.readings import SyscallCheck
from pgdrill.live.answer import unsampled_time
from pgdrill.live.attach.schedule import LOCK_WINDOW, UNTRACED, Schedule, sample_frequency, tags_of
from pgdrill.live.attach.server import CELL, LiveServer, ServerLost, connect_server, server_errors
from pgdrill.postgres.servers import describe
from pgdrill.postgres.servers.locate import exclusive_cgroup
from pgdrill.postgres.servers.login import Login
from pgdrill.postgres.servers.names import name_masker
from pgdrill.runs.schema import Capture, Notice
from pgdrill.runs.writer import RunWriter, refuse_existing, write_run
from pgdrill.system import progress
from pgdrill.system.durations import duration

MAX_CALLS_A_SECOND = 20_000  # of a function that `--probe` names; that many cost about a tenth of a core
_BY_CGROUP = (CpuProfile, SyscallCheck)  # the readings that may hold whatever is in the server's cgroup


class ServerSilent(PgdrillError):
    """The attach ran to its end, but has no samples of too much of its time."""


def run_attach(
    login: Login,
    seconds: float,
    passes: Sequence[str],
    out: Path,
    *,
    pid: int | None = None,
    redact: bool = False,
    probes: Sequence[str] = (),
) -> None:
    refuse_existing(out)
    schedule, functions = Schedule(seconds), function_windows(probes, MAX_CALLS_A_SECOND)
    with connect_server(login, pid, name_masker(redact), schedule.intervals) as server:
        for name in passes:
            if name in TRACED_PASSES and (cost := TRACED_PASSES[name].live_cost):
                progress.warn(f"the {name} pass {cost}, and can halve a busy server's throughput during its windows")
        options = [*login.arguments(redact), *(["--pid", str(pid)] if pid else [])]
        options += [*(f"--probe={name}" for name in probes), "--time", f"{seconds:g}", "--passes", ",".join(passes)]
        server.manifest.command = ["pgdrill", "attach", *options]
        with write_run(out, server.manifest) as writer:
            try:
                with progress.task(f"Watching the server for {duration(seconds)}", seconds) as task:
                    Rounds(server, schedule, passes, writer, task, functions).record_all()
                if gap := unsampled_time(writer.run.measurements.values()):
                    raise ServerSilent(gap)
            except Exception as error:
                if writer.run.measurements:
                    error.add_note(f"What was finished is kept: see `pgdrill summary {out}`.")
                raise


@dataclass
class Rounds:
    server: LiveServer
    schedule: Schedule
    passes: Sequence[str]
    writer: RunWriter
    task: progress.Task
    functions: list[Window] = field(default_factory=list)
    after_window: Callable[[Capture], object] = lambda _: None
    _windows_named = 0

    def record_all(self) -> None:
        """Record every round. After an interruption or the loss of the server, what SQL has seen is kept."""
        try:
            with server_errors(), contextlib.closing(self.server.probes):
                self._complete_manifest()
                self._record_rounds()
        except (Interrupted, ServerLost):
            rest = self.server.record_samples(UNTRACED, seconds=None)
            with contextlib.suppress(PgdrillError):
                self.writer.add(self._next_name(UNTRACED), rest)
            raise

    def _complete_manifest(self) -> None:
        manifest, postmaster = self.writer.run.manifest, self.server.target.postmaster
        manifest.passes = list(self.passes)
        if postmaster:
            manifest.tools = tool_versions()
            manifest.builds[0].build_id = describe.build_id(postmaster)
            if "profile" in self.passes:
                manifest.warnings = manifest.warnings + describe.binary_limits(postmaster)

    def _record_rounds(self) -> None:
        schedule, server = self.schedule, self.server
        for name in TRACED_PASSES:
            if name not in self.passes:
                self._leave_out(name, f"attach was not asked for it; add --passes {','.join([*self.passes, name])}")
        self._started = started = time.monotonic()
        for number in range(1, schedule.rounds + 1):
            server.probes.attach_missing()
            for window, seconds in schedule.traced_windows(self.passes, list(self.functions), server):
                if not window.recorders or self._may_trace():
                    with server.probes.detached() if window.alone else contextlib.nullcontext():
                        self._record(window, seconds)
                elif window.pass_name in TRACED_PASSES:
                    reason = "the host was too busy to get to it in time; give a longer --time"
                    self._leave_out(window.pass_name, reason)
                server.probes.detach_expensive_probes(keep_notify_count=True)
            self._finish_round(started + schedule.seconds * number / schedule.rounds)
            if time.monotonic() - started >= schedule.seconds:
                break  # on a saturated host, one round can take the time of several

    def _finish_round(self, round_end: float) -> None:
        """Watch untraced, and time the commit lock last: then the standing probes need not be attached twice."""
        schedule, server = self.schedule, self.server
        times_the_lock = not TRACED_PASSES.keys().isdisjoint(self.passes)
        lock_seconds = schedule.lock_seconds(server.transactions_per_second) if times_the_lock else 0
        for seconds in schedule.untraced_seconds(round_end - lock_seconds - time.monotonic()):
            server.probes.detach_expensive_probes()
            self._record(UNTRACED, seconds)
        if times_the_lock and self._may_trace():
            server.probes.detach_all()
            self._record(LOCK_WINDOW, lock_seconds)

    def _may_trace(self) -> bool:
        return time.monotonic() - self._started < self.schedule.tracing_deadline(self.passes)

    def _record(self, window: Window, seconds: float) -> None:
        server, target, name = self.server, self.server.target, self._next_name(window)
        self.task.update(window.name, advance=time.monotonic() - self._started - self.task.done)
        target = replace(target, cgroup=exclusive_cgroup(target.postmaster)) if target.postmaster else target
        setup = Setup(target, seconds, sample_frequency=sample_frequency(seconds))
        capture = server.record(window, setup, self.writer.run, name)
        load = capture.load
        assert load
        if target.cgroup and target.postmaster and not exclusive_cgroup(target.postmaster):
            text = "Another process joined the server's cgroup during a window, so that window's CPU time is left out."
            load.cpu_seconds = None
            capture.readings = [reading for reading in capture.readings if not isinstance(reading, _BY_CGROUP)]
            capture.warnings.append(Notice("shared-cgroup", text))
        if window in self.functions and capture.not_measured:  # too hot, or not there: no later round tries again
            self.functions.remove(window)
            progress.warn(next(iter(capture.not_measured.values())))
        self.writer.run.manifest.load_seconds += load.seconds
        self.writer.add(name, capture)
        if server.interruption:
            raise server.interruption
        self.after_window(capture)

    def _next_name(self, window: Window) -> str:
        self._windows_named += 1
        return f"attach.{self._windows_named:03}.{window.name}"

    def _leave_out(self, name: str, reason: str) -> None:
        gap = Capture(cell=CELL, pass_name=name, load=None, not_measured=dict.fromkeys(tags_of(name), reason))
        self.writer.add(f"attach.000.{name}", gap)
