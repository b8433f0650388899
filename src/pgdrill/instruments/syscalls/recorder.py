"""Count system calls by name and role, context switches, and the listeners' wake-ups that found nothing to deliver."""

import platform
from collections import Counter

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded
from pgdrill.capture.window import Window
from pgdrill.errors import Unavailable
from pgdrill.instruments.syscalls.names import syscall_names
from pgdrill.instruments.syscalls.readings import ContextSwitches, Syscalls, Wakeups
from pgdrill.runs.schema import ROLES, Role


class SyscallCounter(ProbeRecorder):
    tags = ("syscalls", "context-switches")
    probe = "syscalls.bt"
    totals = {"@calls": "@all_calls"}  # noqa: RUF012

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        names = syscall_names(platform.machine())
        calls: dict[Role, Counter[str]] = {role: Counter() for role in ROLES}
        for (pid, number), count in maps.counts("@calls").items():
            calls[window.role(pid)][names.get(number, f"syscall_{number}")] += count
        by_name = {role: dict(counts.most_common()) for role, counts in calls.items()}
        yield Syscalls(calls=by_name, connection_calls=maps.scalar("@connection_calls"))

        switches = ContextSwitches(voluntary=dict.fromkeys(ROLES, 0), forced=dict.fromkeys(ROLES, 0))
        for (pid, forced), count in maps.counts("@switches").items():
            (switches.forced if forced else switches.voluntary)[window.role(pid)] += count
        yield switches


class WakeupCounter(ProbeRecorder):
    tags = ("wakeups",)
    probe = "wakeups.bt"
    keys_per_process = 2

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        if window.load and window.load.clients_listen and not window.load.round_trips:
            raise Unavailable("pgbench's own sessions listen, and a wasted wake-up does not show among their queries")
        useful, wasted = (
            sum(count for (pid,), count in maps.counts(name).items() if window.role(pid) == "listener")
            for name in ("@useful", "@wasted")
        )
        sends = sum(count for (pid,), count in maps.counts("@sends").items() if window.role(pid) == "notifier")
        yield Wakeups(total=useful + wasted, wasted=wasted, notifier_sends=sends)


WAKEUPS_WINDOW = Window("wakeups", (WakeupCounter,), counts_only=True)
