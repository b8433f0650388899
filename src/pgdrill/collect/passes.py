"""The traced passes: which collectors run together. A collector that is listed here serves every experiment."""

import contextlib
import pkgutil
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pgdrill.collect.collectors.base import Collector
from pgdrill.collect.collectors.function_timer import FunctionTimer
from pgdrill.collect.collectors.prerequisites import uretprobes_spoil_stacks
from pgdrill.collect.engine import Take, attached, counting
from pgdrill.collect.engine import Window as Window
from pgdrill.collect.target import Roles, Target
from pgdrill.errors import UsageError
from pgdrill.runs.schema import FUNCTIONS_PASS, PASSES, Capture, Cell, Load
from pgdrill.runs.writer import RunWriter


def _of(*names: str) -> tuple[type[Collector], ...]:
    return tuple(pkgutil.resolve_name(f"pgdrill.collect.collectors.{name}") for name in names)


_OFF_CPU = _of("off_cpu:OffCpuProfiler")
_WAITS = _of("run_queue:RunQueueTimer", "wait_events:WaitSampler", "runqlat:Runqlat")
_COMMIT_LOCK = Window("waits", "commit-lock", _of("commit_lock:CommitLockTimer"), alone=True)

WINDOWS: dict[str, list[Window]] = {
    "profile": [Window("profile", "profile", _of("cpu_profile:CpuProfiler"))],
    "signals": [Window("signals", "signals", _of("signals:SignalCounter"), counts_only=True)],
    "syscalls": [  # together they would cost a third of the throughput
        Window("syscalls", "syscalls", _of("syscalls:SyscallCounter"), counts_only=True),
        Window("syscalls", "wakeups", _of("wakeups:WakeupCounter"), counts_only=True),
        Window(
            "syscalls", "syscount", _of("syscalls:SyscallCounter", "syscount:Syscount"), brief=True, counts_only=True
        ),
    ],
    "waits": (
        [_COMMIT_LOCK, Window("waits", "waits", _WAITS), Window("waits", "off-cpu", _OFF_CPU)]
        if uretprobes_spoil_stacks()
        else [_COMMIT_LOCK, Window("waits", "waits", (*_OFF_CPU, *_WAITS))]
    ),
    "locks": [
        replace(_COMMIT_LOCK, pass_name="locks"),
        Window("locks", "lwlocks", _of("lwlocks:LWLockTimer")),
    ],
    "journey": [Window("journey", "journey", _of("journey:JourneyTracer"), needs_receipts=True)],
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
