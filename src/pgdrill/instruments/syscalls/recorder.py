"""Syscalls by name and role, and context switches."""

import platform
from collections import Counter

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded
from pgdrill.instruments.syscalls.names import syscall_names
from pgdrill.instruments.syscalls.readings import ContextSwitches, Syscalls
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

        switches = ContextSwitches(voluntary=dict.fromkeys(ROLES, 0), forced=dict.fromkeys(ROLES, 0))
        for (pid, forced), count in maps.counts("@switches").items():
            (switches.forced if forced else switches.voluntary)[window.role(pid)] += count

        return [
            Syscalls(
                calls={role: dict(counts.most_common()) for role, counts in calls.items()},
                connection_calls=maps.scalar("@connection_calls"),
            ),
            switches,
        ]
