"""Where the server sleeps, with stacks."""

import re

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.prerequisites import postmaster_of
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded
from pgdrill.capture.user_stacks import NO_USER_SYMBOLS_ENV, UserStacks, frame_lines, without_unknown_roots
from pgdrill.instruments.cpu.readings import OffCpuProfile
from pgdrill.profiles.profile import KERNEL, Stack
from pgdrill.runs.schema import Notice

_TRACING_FRAME = re.compile(r"bpf_|perf_trace_|__traceiter_|trace_call_bpf")
_Sleep = tuple[int, str, str, int]  # pid, kernel stack, user stack, nanoseconds


class OffCpuProfiler(ProbeRecorder):
    tags = ("off-cpu-profile",)
    probe = "off-cpu.bt"
    environment = NO_USER_SYMBOLS_ENV

    def launch(self) -> None:
        super().launch()
        self._stacks = UserStacks(postmaster_of(self.target))

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        stacks = self._name_stacks(_finished_sleeps(maps, "@asleep_ns") + _unfinished_sleeps(maps))
        stacks += self._name_stacks(_finished_sleeps(maps, "@semaphore_ns"), returned_from=("PGSemaphoreLock",))
        total = sum(ns for _, _, ns in stacks)
        yield OffCpuProfile(path=window.save_stacks("off-cpu", stacks), asleep_seconds=total / 1e9)
        cut = sum(ns for _, stack, ns in stacks if "PostmasterMain" not in stack)
        if cut > total / 2:
            yield Notice(
                "no-frame-pointers",
                f"{cut / total:.0%} of off-CPU time has stacks that stop short of PostmasterMain. The times are right, "
                "but to see who sleeps, build the server with -fno-omit-frame-pointer.",
            )

    def _name_stacks(self, sleeps: list[_Sleep], returned_from: Stack = ()) -> list[tuple[int, Stack, int]]:
        named = self._stacks.named((user for _, _, user, _ in sleeps), on_return=bool(returned_from))
        stacks = []
        for pid, kernel, user, nanoseconds in sleeps:
            user_frames = without_unknown_roots(named[user])
            kernel_names = (line.partition("+")[0] for line in reversed(frame_lines(kernel)))
            kernel_frames = (name + KERNEL for name in kernel_names if not _TRACING_FRAME.match(name))
            stacks.append((pid, (*user_frames, *returned_from, *kernel_frames), nanoseconds))
        return stacks


def _finished_sleeps(maps: Maps, name: str) -> list[_Sleep]:
    entries = ((key.split(",", 2), nanoseconds) for key, nanoseconds in maps.entries(name).items())
    return [(int(pid), kernel, user, nanoseconds) for (pid, kernel, user), nanoseconds in entries]


def _unfinished_sleeps(maps: Maps) -> list[_Sleep]:
    """Return the sleeps that outlast the window, each counted up to the window's end."""
    opened, closed = maps.scalar("@opened"), maps.scalar("@closed")
    kernels, users = maps.entries("@kernel"), maps.entries("@user")
    lengths = {pid: max(closed - max(since, opened), 0) for pid, since in maps.entries("@since").items()}
    return [(int(pid), kernels.get(pid, ""), users.get(pid, ""), nanoseconds) for pid, nanoseconds in lengths.items()]
