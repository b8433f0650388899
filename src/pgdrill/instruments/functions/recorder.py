"""The calls of one function that the user named, and their times."""

import re
import statistics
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

# Every transaction calls these. As a rule the first starts with a push, and the second does not.
_EMPTY_FUNCTIONS = ("PreCommit_on_commit_actions", "AtEOXact_Enum")


def refuse_absent(names: Iterable[str], programs: Mapping[str, Path]) -> None:
    """Refuse a function that no build has. One build is enough, since a patch may add or inline a function."""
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

    def __init__(self, setup: Setup, name: str, max_calls_a_second: int) -> None:
        super().__init__(setup)
        self._name, self._max_calls_a_second = name, max_calls_a_second
        self.tags = (f"--probe {name}",)

    def more_parameters(self) -> list[str]:
        postmaster = postmaster_of(self.target)
        exe = Path(f"/proc/{postmaster}/exe")
        program = str(exe.readlink())
        is_deleted = program.endswith(" (deleted)")
        binary = open_binary(str(exe), Path("/")) if is_deleted else open_binary(program, root_of(postmaster))
        self._function = find_function(binary, self._name)
        empties = [find_function(binary, name).address for name in _EMPTY_FUNCTIONS]
        with exe.open("rb") as file:
            pushes = {at: _starts_with_push(file, binary, at) for at in (self._function.address, *empties)}
        baseline = next((at for at in empties if pushes[at] == pushes[self._function.address]), empties[0])
        return [hex(self._function.address), hex(baseline), str(self._max_calls_a_second)]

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
        calls, total_ns = Counter[Role](), Counter[Role]()
        for by_role, map_name in ((calls, "@calls"), (total_ns, "@total_ns")):
            for (pid,), amount in maps.counts(map_name).items():
                by_role[window.role(pid)] += amount
        timed: defaultdict[Role, Counter[int]] = defaultdict(Counter)
        for (pid, nanoseconds), count in maps.counts("@timed").items():
            timed[window.role(pid)][nanoseconds] += count
        times = {role: Histogram(_buckets(counts), total_ns[role] / 1000) for role, counts in timed.items()}
        yield FunctionCalls(name=self._name, calls=dict(calls), times=times, probe_us=_probe_us(maps))
        if callers := ", ".join(self._function.inlined_in):
            text = f"{self._name} is also inlined in {callers}. Calls from there are not counted."
            yield Notice("partly-inlined", text)

    def _refuse_if_hot(self) -> None:
        if rate := read_maps(self._output()).scalar("@too_hot"):
            raise Unavailable(
                f"{self._name} is too hot to probe on a live server, at {rate:,} calls a second, so the probe "
                "was taken off. Probe a caller, or use `collect`"
            )


def _starts_with_push(file: BinaryIO, binary: Binary, address: int) -> bool:
    """The kernel emulates a probed push, and single-steps most other instructions at several times the cost."""
    file.seek(next(address - at + offset for offset, at, size in binary.segments if 0 <= address - at < size))
    return bool(re.match(rb"\x41?[\x50-\x57]", file.read(2)))


def _buckets(counts: Counter[int]) -> list[tuple[float, float, int]]:
    return [(ns / 1000, (ns + 10 ** max(2, len(str(ns)) - 2)) / 1000, count) for ns, count in sorted(counts.items())]


def _probe_us(maps: Maps) -> float | None:
    """Return the median time of the empty function. Its histogram's buckets are 100 ns wide."""
    buckets = maps.values.get("@empty_ns") or []
    counts = Counter({bucket["min"]: bucket["count"] for bucket in buckets if "min" in bucket})
    return (statistics.median_high(counts.elements()) + 50) / 1000 if counts.total() else None


def function_windows(names: Sequence[str], max_calls_a_second: int = 0) -> list[Window]:
    """Return a window for each function. In a shared window, its time would include the probes on its callees."""
    for name in names:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.]{0,99}", name):
            raise UsageError(f"--probe {name}: expected the name of one C function, such as PreCommit_Notify")
    timers = {name: partial(FunctionTimer, name=name, max_calls_a_second=max_calls_a_second) for name in names}
    return [Window(f"probe-{name}", (timer,), FUNCTIONS_PASS) for name, timer in timers.items()]
