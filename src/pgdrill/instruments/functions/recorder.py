"""The calls of one function that the user named, and their times."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.prerequisites import postmaster_of
from pgdrill.capture.probe_output import Maps, read_maps
from pgdrill.capture.recorder import ClosedWindow, Recorded, Setup
from pgdrill.capture.window import Window
from pgdrill.errors import Unavailable, UsageError
from pgdrill.instruments.functions.lookup import find_function
from pgdrill.instruments.functions.readings import FUNCTIONS_PASS, FunctionCalls
from pgdrill.profiles.symbols.binaries import Binary, open_binary
from pgdrill.runs.schema import Histogram, Notice, Role
from pgdrill.system.paths import root_of

_EMPTY_FUNCTIONS = ("PreCommit_on_commit_actions", "AtEOXact_Enum")
"""Every transaction calls them. As a rule the first starts with a push, and the second does not."""


def refuse_absent(names: Iterable[str], programs: Mapping[str, Path]) -> None:
    """A function that one build has is worth a run, since a patch may add it or inline it."""
    for name in names:
        reasons = []
        for program in programs.values():
            try:
                find_function(open_binary(str(program), Path("/")), name)
            except Unavailable as error:
                reasons.append(str(error))
        if len(reasons) == len(programs):
            raise UsageError(f"--probe: {reasons[0]}")


class FunctionTimer(ProbeRecorder):
    """The probe is given an address from the server's symbols, and never the name."""

    probe = "function.bt"

    def __init__(self, setup: Setup, name: str, most_calls: int) -> None:
        super().__init__(setup)
        self._name, self._most_calls = name, most_calls
        self.tags = (f"--probe {name}",)

    def more_parameters(self) -> list[str]:
        postmaster = postmaster_of(self.target)
        program = str(Path(f"/proc/{postmaster}/exe").readlink())
        if program.endswith(" (deleted)"):
            binary = open_binary(f"/proc/{postmaster}/exe", Path("/"))
        else:
            binary = open_binary(program, root_of(postmaster))
        self._function = find_function(binary, self._name)
        empties = [find_function(binary, name).address for name in _EMPTY_FUNCTIONS]
        with Path(f"/proc/{postmaster}/exe").open("rb") as file:
            pushes = {at: _starts_with_push(file, binary, at) for at in (self._function.address, *empties)}
        alike = next((at for at in empties if pushes[at] == pushes[self._function.address]), empties[0])
        return [hex(self._function.address), hex(alike), str(self._most_calls)]

    def wait_ready(self) -> None:
        try:
            super().wait_ready()
        finally:
            self._refuse_if_hot()

    def check(self) -> None:
        if self._tracer.running or "@too_hot" not in self._output():
            super().check()

    def read(self, window: ClosedWindow) -> Recorded:
        self._refuse_if_hot()
        return super().read(window)

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        role = window.role
        calls, totals = Counter[Role](), Counter[Role]()
        for into, name in ((calls, "@calls"), (totals, "@total_ns")):
            for (pid,), amount in maps.counts(name).items():
                into[role(pid)] += amount
        timed: defaultdict[Role, Counter[int]] = defaultdict(Counter)
        for (pid, nanoseconds), count in maps.counts("@timed").items():
            timed[role(pid)][nanoseconds] += count
        times = {who: Histogram(_buckets(counts), totals[who] / 1000) for who, counts in timed.items()}
        yield FunctionCalls(name=self._name, calls=dict(calls), times=times, probe_us=_median_us(maps))
        if hosts := self._function.inlined_in:
            yield Notice(
                "partly-inlined",
                f"{self._name} is also inlined in {', '.join(hosts)}. Calls from there are not counted.",
            )

    def _refuse_if_hot(self) -> None:
        if rate := read_maps(self._output()).scalar("@too_hot"):
            raise Unavailable(
                f"{self._name} is too hot to probe on a live server, at {rate:,} calls a second, so the probe "
                "was taken off. Probe a caller, or use `collect`"
            )


def _starts_with_push(file: BinaryIO, binary: Binary, address: int) -> bool:
    """The kernel emulates that instruction, and single-steps most others at several times the cost."""
    file.seek(next(address - at + offset for offset, at, size in binary.segments if 0 <= address - at < size))
    return bool(re.match(rb"\x41?[\x50-\x57]", file.read(2)))


def _buckets(counts: Counter[int]) -> list[tuple[float, float, int]]:
    return [(ns / 1000, (ns + 10 ** max(2, len(str(ns)) - 2)) / 1000, count) for ns, count in sorted(counts.items())]


def _median_us(maps: Maps) -> float | None:
    buckets = [one for one in maps.values.get("@empty_ns") or [] if "min" in one]
    left = sum(one["count"] for one in buckets) / 2
    return next(((one["min"] + 50) / 1000 for one in buckets if (left := left - one["count"]) < 0), None)


def function_windows(names: Sequence[str], most_calls: int = 0) -> list[Window]:
    """One for each, or a function's time would hold the probes on those that it calls."""
    for name in names:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.]{0,99}", name):
            raise UsageError(f"--probe {name}: expected the name of one C function, such as PreCommit_Notify")
    return [
        Window(f"probe-{name}", (partial(FunctionTimer, name=name, most_calls=most_calls),), FUNCTIONS_PASS)
        for name in dict.fromkeys(names)
    ]
