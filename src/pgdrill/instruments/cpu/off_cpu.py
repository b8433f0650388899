"""Where the server sleeps, with stacks."""

import itertools
import re

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.prerequisites import postmaster_of
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded
from pgdrill.capture.user_stacks import UNNAMED, UserStacks, frame_lines
from pgdrill.instruments.cpu.folding import save_folded
from pgdrill.instruments.cpu.readings import OffCpuProfile
from pgdrill.profiles.profile import KERNEL, UNKNOWN, Stack
from pgdrill.runs.schema import Notice

_TRACING = re.compile(r"bpf_|perf_trace_|__traceiter_|trace_call_bpf")


class OffCpuProfiler(ProbeRecorder):
    tags = ("off-cpu-profile",)
    probe = "off-cpu.bt"
    environment = UNNAMED

    def launch(self) -> None:
        super().launch()
        self._stacks = UserStacks(postmaster_of(self.target))

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        stacks = []
        for found, leaf in ((sleeps(maps), ()), (_entries(maps, "@semaphore_ns"), ("PGSemaphoreLock",))):
            named = self._stacks.named((user for _, _, user, _ in found), on_return=bool(leaf))
            stacks += [
                (pid, (*_rooted(named[user]), *leaf, *_kernel_frames(kernel)), ns) for pid, kernel, user, ns in found
            ]
        total = sum(ns for _, _, ns in stacks)
        yield OffCpuProfile(path=save_folded(window, "off-cpu", stacks), asleep_seconds=total / 1e9)
        if (cut := sum(ns for _, stack, ns in stacks if "PostmasterMain" not in stack)) > total / 2:
            yield Notice(
                "no-frame-pointers",
                f"{cut / total:.0%} of off-CPU time has stacks that stop short of PostmasterMain. The times are right, "
                "but to see who sleeps, build the server with -fno-omit-frame-pointer.",
            )


def sleeps(maps: Maps) -> list[tuple[int, str, str, int]]:
    """(pid, kernel stack, user stack, nanoseconds). A sleep that outlasts the window counts up to its end."""
    found = _entries(maps, "@asleep_ns")
    opened, closed = maps.scalar("@opened"), maps.scalar("@closed")
    kernels, users = maps.entries("@kernel"), maps.entries("@user")
    for pid, since in maps.entries("@since").items():
        found.append((int(pid), kernels.get(pid, ""), users.get(pid, ""), max(closed - max(since, opened), 0)))
    return found


def _entries(maps: Maps, name: str) -> list[tuple[int, str, str, int]]:
    keys = ((key.split(",", 2), nanoseconds) for key, nanoseconds in maps.entries(name).items())
    return [(int(pid), kernel, user, nanoseconds) for (pid, kernel, user), nanoseconds in keys]


def _rooted(stack: Stack) -> Stack:
    """Where the frame pointers end, the walk goes on through whatever the register held."""
    return tuple(itertools.dropwhile(UNKNOWN.__eq__, stack)) or (UNKNOWN,)


def _kernel_frames(text: str) -> list[str]:
    names = (line.partition("+")[0] for line in reversed(frame_lines(text)))
    return [name + KERNEL for name in names if not _TRACING.match(name)]
