"""The traced passes: which collectors run together, and how one window is captured."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pgdrill.collect.collectors import gate
from pgdrill.collect.collectors.base import Collector, Recording
from pgdrill.collect.collectors.commit_lock import CommitLockTimer
from pgdrill.collect.collectors.cpu_profile import CpuProfiler
from pgdrill.collect.collectors.off_cpu import OffCpuProfiler
from pgdrill.collect.collectors.run_queue import RunQueueTimer
from pgdrill.collect.collectors.runqlat import Runqlat
from pgdrill.collect.collectors.signals import SignalCounter
from pgdrill.collect.collectors.syscalls import SyscallCounter
from pgdrill.collect.collectors.syscount import Syscount
from pgdrill.collect.collectors.tracer import Died
from pgdrill.collect.collectors.wait_events import WaitSampler
from pgdrill.collect.collectors.wakeups import WakeupCounter
from pgdrill.collect.target import Roles, Target
from pgdrill.errors import Unavailable, UsageError
from pgdrill.runs.schema import PASSES, Capture, Cell, Load
from pgdrill.runs.writer import RunWriter


@dataclass(frozen=True)
class Window:
    """Collectors that run together. They are readied and read in this order, so perf and bcc's tools go last."""

    pass_name: str
    name: str
    """Tells it from every other window, in file names."""
    collectors: tuple[Callable[[Recording], Collector], ...]
    brief: bool = False
    """A short slice of load is enough."""


WINDOWS: dict[str, list[Window]] = {
    "profile": [Window("profile", "profile", (CpuProfiler,))],
    "signals": [Window("signals", "signals", (SignalCounter,))],
    "syscalls": [  # together they would cost a third of the throughput
        Window("syscalls", "syscalls", (SyscallCounter,)),
        Window("syscalls", "wakeups", (WakeupCounter,)),
        Window("syscalls", "syscount", (SyscallCounter, Syscount), brief=True),
    ],
    "waits": [Window("waits", "waits", (OffCpuProfiler, CommitLockTimer, RunQueueTimer, WaitSampler, Runqlat))],
}


def parse_passes(text: str) -> list[str]:
    """The value of `--passes`, in the order in which they are taken."""
    names = {name.strip() for name in text.split(",")}
    if unknown := names - {*PASSES, "all"}:
        raise UsageError(f"--passes: there is no pass {min(unknown)!r}. Choose from {','.join(PASSES)}, or say all")
    return [name for name in PASSES if names & {name, "all"}]


class Take:
    """One window, in three steps. Launching and reading are slow, so a caller may overlap them between windows."""

    def __init__(self, window: Window, recording: Recording) -> None:
        self.recording = recording
        self._active = [make(recording) for make in window.collectors]
        self._resources = contextlib.ExitStack()
        for collector in self._active:
            self._resources.enter_context(collector.resources)

    def close(self) -> None:
        self._resources.close()

    def launch(self) -> None:
        self._each(lambda collector: collector.launch())

    def record(self, observe: Callable[[], tuple[Load, Roles]]) -> None:
        """Count while `observe` runs. No other window's tracers may still be attached."""
        self._each(lambda collector: collector.wait_ready())
        if not self._active:
            return
        with _watched(self._active):
            self._each(lambda collector: collector.begin())
            gate.toggle()
            self.recording.capture.load, roles = observe()
            gate.toggle()
        self._each(lambda collector: collector.end())
        self._each(lambda collector: collector.stop())
        self.recording.roles.update(roles)

    def read(self) -> Capture:
        self._each(_read)
        self.close()
        return self.recording.capture

    def _each(self, step: Callable[[Collector], None]) -> None:
        for collector in list(self._active):
            try:
                step(collector)
            except Unavailable as error:
                self.recording.capture.not_measured.update(dict.fromkeys(collector.tags, str(error)))
                self._active.remove(collector)
                collector.resources.close()


def capture(
    window: Window,
    target: Target,
    cell: Cell,
    writer: RunWriter,
    name: str,
    observe: Callable[[], tuple[Load, Roles]],
    *,
    seconds: float = 3,
    keep_perf_data: bool = False,
) -> Capture:
    """Record the server while `observe` runs, which should take about `seconds`. Call it from the main thread.

    What cannot be recorded on this host is in `not_measured`. If nothing can, `observe` is not called.
    """
    result = Capture(cell=cell, pass_name=window.pass_name, load=None)
    with contextlib.closing(Take(window, Recording(target, writer, name, result, seconds, keep_perf_data))) as take:
        take.launch()
        take.record(observe)
        return take.read()


def _read(collector: Collector) -> None:
    """The window is over, so one tracer's failure need not cost the others' readings."""
    try:
        collector.read()
    except Died as error:
        collector.recording.warn("tracer-died", str(error).partition("\n")[0].rstrip(":") + ".")
        raise Unavailable(str(error)) from error


@contextlib.contextmanager
def _watched(collectors: list[Collector]) -> Iterator[None]:
    """Raise as soon as a tracer dies, rather than at the end of a window that may last minutes."""

    def check(*_: object) -> None:
        for collector in collectors:
            collector.check()

    def check_once(*_: object) -> None:
        signal.signal(signal.SIGCHLD, previous)  # so that a failure cannot interrupt its own clean-up
        check()
        signal.signal(signal.SIGCHLD, check_once)

    previous = signal.getsignal(signal.SIGCHLD)
    try:
        check_once()
        yield
        check()
    finally:
        signal.signal(signal.SIGCHLD, previous)
