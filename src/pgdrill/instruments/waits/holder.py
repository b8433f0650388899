"""Where the commit lock's time goes: its holder's CPU time and sleeps, with stacks, and the hand-off to the next.

lock-holder.bt times each of those states exactly. perf's samples say only which functions the CPU time belongs to, and
they are picked by the times of the holds, since one function can run both before the grant and after it.
"""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.prerequisites import postmaster_of
from pgdrill.capture.probe_output import Maps, read_maps
from pgdrill.capture.recorder import ClosedWindow, Recorded, Setup
from pgdrill.capture.user_stacks import NO_USER_SYMBOLS_ENV, UserStacks, without_unknown_roots
from pgdrill.errors import Unavailable
from pgdrill.instruments.cpu.on_cpu import CpuProfiler
from pgdrill.instruments.cpu.readings import ASLEEP, HAND_OFF, HOLDER_QUEUED, NEXT_QUEUED, NOT_SAMPLED, UnderLockProfile
from pgdrill.instruments.waits.readings import HolderTime
from pgdrill.profiles.function_names import tidy_name
from pgdrill.profiles.profile import KERNEL, Stack
from pgdrill.profiles.readers.perf_data import read_by_pid

_PROBE_FRAME = re.compile(r"uprobe|uretprobe|int3|bpf_|brk_handler|brk64|perf_trace_|__traceiter_")
_Weighted = tuple[int, Stack, int]  # a pid, a stack and nanoseconds


class HolderTimer(ProbeRecorder):
    tags = (HolderTime.tag(),)
    probe = "lock-holder.bt"
    keys_per_process = 4
    environment = NO_USER_SYMBOLS_ENV

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        busy = maps.scalar("@held_ns") + maps.scalar("@passing_ns")
        queued = maps.scalar("@held_queued_ns") + maps.scalar("@passing_queued_ns")
        return [HolderTime(busy_seconds=busy / 1e9, queued_seconds=queued / 1e9)]


class HolderProfiler(CpuProfiler):
    """This must follow HolderTimer in its window."""

    tags = (UnderLockProfile.tag(),)
    pausable = False
    more_arguments = ("--clockid=CLOCK_BOOTTIME",)  # bpftrace's clock

    def __init__(self, setup: Setup) -> None:
        super().__init__(replace(setup, keep_perf_data=False))

    def launch(self) -> None:
        super().launch()
        self._stacks = UserStacks(postmaster_of(self.target))

    def read(self, window: ClosedWindow) -> Recorded:
        if not any(isinstance(reading, HolderTime) for reading in window.readings):
            raise Unavailable("the commit lock's holder was not followed")
        maps = read_maps(window.read_raw("lock-holder.jsonl"))
        sleeps, queued = list(self._sleeps(maps)), maps.scalar("@held_queued_ns")
        on_cpu = max(0, maps.scalar("@held_ns") - queued - sum(ns for _, _, ns in sleeps))
        sampled, samples = [], 0
        if holds := _Holds(maps):
            data = read_by_pid(self._perf.output, self._root, keep=holds.contain)
            sampled = [(pid, stack, weight) for pid, counts in data.stacks.items() for stack, weight in counts.items()]
            samples = data.samples
            yield from self._warn_of_lost_samples(data.lost_samples, data.samples + data.skipped_samples)
        scale = on_cpu / (sum(weight for _, _, weight in sampled) or 1)
        running = [(pid, stack, round(weight * scale)) for pid, stack, weight in sampled if not _is_in_probe(stack)]

        passing, passing_queued = maps.scalar("@passing_ns"), maps.scalar("@passing_queued_ns")
        without_stacks = {
            (NOT_SAMPLED,): 0 if sampled else on_cpu,
            (HOLDER_QUEUED,): queued,
            (HAND_OFF,): max(0, passing - passing_queued),
            (HAND_OFF, NEXT_QUEUED): passing_queued,
        }
        stacks = [*running, *sleeps, *((0, stack, ns) for stack, ns in without_stacks.items())]
        as_notifiers = replace(window, roles=dict.fromkeys((pid for pid, _, _ in stacks), "notifier"))
        yield UnderLockProfile(
            path=as_notifiers.save_stacks("under-lock", stacks),
            seconds=sum(ns for _, _, ns in stacks) / 1e9,
            sample_seconds=on_cpu / samples / 1e9 if samples else None,
        )

    def _sleeps(self, maps: Maps) -> Iterator[_Weighted]:
        sleeps = []
        for key, nanoseconds in maps.entries("@asleep_ns").items():
            pid, kernel, user, at_semaphore = key.split(",", 3)
            sleeps.append((int(pid), at_semaphore if "futex" in kernel and at_semaphore.strip() else user, nanoseconds))
        named = self._stacks.named(user for _, user, _ in sleeps)
        for backend, user, nanoseconds in sleeps:
            frames = without_unknown_roots(named[user])
            yield backend, (*frames, ASLEEP + tidy_name(frames[-1])), nanoseconds


class _Holds:
    """The holds in which a sample may have been taken."""

    def __init__(self, maps: Maps) -> None:
        self._edges: defaultdict[int, list[int]] = defaultdict(list)  # by pid: start, end, start, end ...
        for (pid, start), nanoseconds in sorted(maps.counts("@timed_holds").items()):
            self._edges[pid] += start, start + nanoseconds

    def __bool__(self) -> bool:
        return bool(self._edges)

    def contain(self, pid: int, nanoseconds: int) -> bool:
        return bisect.bisect(self._edges.get(pid, []), nanoseconds) % 2 == 1


def _is_in_probe(stack: Stack) -> bool:
    """Tell whether a sample is the cost of the probes. Their traps leave no way to unwind to the server's frames."""
    return any(_PROBE_FRAME.search(frame) for frame in stack if frame.endswith(KERNEL) or frame.startswith("["))
