"""The traced passes: which collectors run together. A collector that is listed here serves every experiment."""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pgdrill.capture.engine import Take, attached, counting
from pgdrill.capture.engine import Window as Window
from pgdrill.capture.prerequisites import uretprobes_spoil_stacks
from pgdrill.errors import UsageError
from pgdrill.instruments.cpu.off_cpu import OffCpuProfiler
from pgdrill.instruments.cpu.on_cpu import CpuProfiler
from pgdrill.instruments.functions.recorder import FunctionTimer
from pgdrill.instruments.journey.recorder import JourneyTracer
from pgdrill.instruments.locks.recorder import LWLockTimer
from pgdrill.instruments.signals.recorder import SignalCounter
from pgdrill.instruments.syscalls.recorder import SyscallCounter
from pgdrill.instruments.syscalls.syscount import Syscount
from pgdrill.instruments.syscalls.wakeups import WakeupCounter
from pgdrill.instruments.waits.commit_lock import CommitLockTimer
from pgdrill.instruments.waits.run_queue import RunQueueTimer
from pgdrill.instruments.waits.runqlat import Runqlat
from pgdrill.instruments.waits.wait_events import WaitSampler
from pgdrill.postgres.servers.target import Roles, Target
from pgdrill.runs.schema import FUNCTIONS_PASS, PASSES, Capture, Cell, Load
from pgdrill.runs.writer import RunWriter

_OFF_CPU = (OffCpuProfiler,)
_WAITS = (
    RunQueueTimer,
    WaitSampler,
    Runqlat,
)
_COMMIT_LOCK = Window("waits", "commit-lock", (CommitLockTimer,), alone=True)

WINDOWS: dict[str, list[Window]] = {
    "profile": [Window("profile", "profile", (CpuProfiler,))],
    "signals": [Window("signals", "signals", (SignalCounter,), counts_only=True)],
    "syscalls": [  # together they would cost a third of the throughput
        Window("syscalls", "syscalls", (SyscallCounter,), counts_only=True),
        Window("syscalls", "wakeups", (WakeupCounter,), counts_only=True),
        Window(
            "syscalls",
            "syscount",
            (
                SyscallCounter,
                Syscount,
            ),
            brief=True,
            counts_only=True,
        ),
    ],
    "waits": (
        [_COMMIT_LOCK, Window("waits", "waits", _WAITS), Window("waits", "off-cpu", _OFF_CPU)]
        if uretprobes_spoil_stacks()
        else [_COMMIT_LOCK, Window("waits", "waits", (*_OFF_CPU, *_WAITS))]
    ),
    "locks": [
        replace(_COMMIT_LOCK, pass_name="locks"),
        Window("locks", "lwlocks", (LWLockTimer,)),
    ],
    "journey": [Window("journey", "journey", (JourneyTracer,), needs_receipts=True)],
}


def parse_passes(text: str) -> list[str]:
    """The value of `--passes`, in the order in which they are taken."""
    names = {name.strip() for name in text.split(",")}
    if unknown := names - {*PASSES, "all"}:
        raise UsageError(f"--passes: there is no pass {min(unknown)!r}. Choose from {','.join(PASSES)}, or say all")
    return [name for name in PASSES if names & {name, "all"}]


def windows_of(passes: Sequence[str]) -> list[Window]:
    """A window that two of the passes share is taken once."""
    return list({window.name: window for name in passes for window in WINDOWS.get(name, [])}.values())


def function_windows(names: Sequence[str], most_calls: int = 0) -> list[Window]:
    """One for each, or a function's time would hold the probes on those that it calls."""
    for name in names:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.]{0,99}", name):
            raise UsageError(f"--probe {name}: expected the name of one C function, such as PreCommit_Notify")
    return [
        Window(FUNCTIONS_PASS, f"probe-{name}", (partial(FunctionTimer, name=name, most_calls=most_calls),))
        for name in dict.fromkeys(names)
    ]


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
    take = Take(window, target, cell, writer, name, seconds=seconds, keep_perf_data=keep_perf_data)
    observed: tuple[Load | None, Roles] = (None, {})
    with contextlib.closing(take):
        with attached([take]):
            if take.collectors:
                with counting([take]):
                    observed = observe()
        return take.read(*observed)
