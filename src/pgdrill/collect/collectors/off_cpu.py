"""Where the server sleeps, with stacks."""

import itertools
import re
from pathlib import Path

from pgdrill.collect.collectors.bpftrace import ProbeCollector
from pgdrill.collect.collectors.folding import save_folded
from pgdrill.collect.collectors.prerequisites import postmaster_of, root_of
from pgdrill.collect.collectors.probe_output import Maps
from pgdrill.errors import Unavailable
from pgdrill.runs.schema import OffCpuProfile
from pgdrill.stacks.profile import KERNEL, UNKNOWN, Stack
from pgdrill.stacks.symbols import Symbolizer

_TRACING = re.compile(r"bpf_|perf_trace_|__traceiter_|trace_call_bpf")


class OffCpuProfiler(ProbeCollector):
    """bpftrace cannot name the functions of a backend that has exited. Every backend is a fork of the postmaster,
    so the postmaster's memory map names their addresses instead."""

    tags = ("off-cpu-profile",)
    probe = "off-cpu.bt"
    # Its own names are not used, so spare it the work, in each version's way.
    environment = {  # noqa: RUF012
        "BPFTRACE_NO_USER_SYMBOLS": "1",
        "BPFTRACE_CACHE_USER_SYMBOLS": "1",
        "BPFTRACE_SHOW_DEBUG_INFO": "0",
    }

    def launch(self) -> None:
        super().launch()
        postmaster = postmaster_of(self.target)
        self._root = root_of(postmaster)
        try:
            self._memory_map = Path(f"/proc/{postmaster}/maps").read_text(errors="surrogateescape")
        except OSError as error:
            raise Unavailable(f"cannot read the postmaster's memory map: {error.strerror}") from error

    def interpret(self, maps: Maps) -> None:
        found = sleeps(maps)
        texts = list({user for _, _, user, _ in found})
        code = _code_ranges(self._memory_map)
        chains = [[address(line, code) for line in _lines(text)] for text in texts]
        named = dict(zip(texts, Symbolizer(self._memory_map, self._root).stacks(chains), strict=True))
        stacks = [(pid, (*_rooted(named[user]), *_kernel_frames(kernel)), ns) for pid, kernel, user, ns in found]
        self.recording.capture.readings.append(OffCpuProfile(path=save_folded(self.recording, "off-cpu", stacks)))
        total = sum(ns for _, _, ns in stacks)
        if (cut := sum(ns for _, stack, ns in stacks if "PostmasterMain" not in stack)) > total / 2:
            self.recording.warn(
                "no-frame-pointers",
                f"{cut / total:.0%} of off-CPU time has stacks that stop short of PostmasterMain. The times are right, "
                "but to see who sleeps, build the server with -fno-omit-frame-pointer.",
            )


def sleeps(maps: Maps) -> list[tuple[int, str, str, int]]:
    """(pid, kernel stack, user stack, nanoseconds). A sleep that outlasts the window counts up to its end."""
    found = []
    for key, nanoseconds in maps.entries("@asleep_ns").items():
        pid, kernel, user = key.split(",", 2)
        found.append((int(pid), kernel, user, nanoseconds))
    opened, closed = maps.scalar("@opened"), maps.scalar("@closed")
    kernels, users = maps.entries("@kernel"), maps.entries("@user")
    for pid, since in maps.entries("@since").items():
        found.append((int(pid), kernels.get(pid, ""), users.get(pid, ""), max(closed - max(since, opened), 0)))
    return found


def address(line: str, code: list[range]) -> int:
    """A frame's address, or 0 if it is not in code. Some versions run it together with the name: `7f9c0f51epoll`."""
    digits = re.match("(?:0x)?([0-9a-f]*)", line)
    assert digits
    readings = (int(digits[1][:length], 16) for length in range(len(digits[1]), 0, -1))
    return next((value for value in readings if any(value in span for span in code)), 0)


def _code_ranges(memory_map: str) -> list[range]:
    spans = re.findall(r"^([0-9a-f]+)-([0-9a-f]+) ..x", memory_map, re.MULTILINE)
    return [range(int(start, 16), int(end, 16)) for start, end in spans]


def _rooted(stack: Stack) -> Stack:
    """Where the frame pointers end, the walk goes on through whatever the register held."""
    return tuple(itertools.dropwhile(UNKNOWN.__eq__, stack)) or (UNKNOWN,)


def _kernel_frames(text: str) -> list[str]:
    names = (line.partition("+")[0] for line in reversed(_lines(text)))
    return [name + KERNEL for name in names if not _TRACING.match(name)]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
