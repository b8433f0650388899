"""Read perf.data. perf unwinds and finds the symbols; inlined functions are looked up once for each address."""

import contextlib
import fcntl
import itertools
import re
import shutil
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pgdrill.profiles.frames import Frame, file_name
from pgdrill.profiles.profile import BadProfile, Profile, Stack
from pgdrill.profiles.readers.perf_text import PerfScript
from pgdrill.profiles.readers.text_input import whole_lines
from pgdrill.profiles.symbols.binaries import open_binary
from pgdrill.system import process

_MAX_STACK = 2048  # perf's default of 127 would cut off the roots of deep stacks
_HEADER = re.compile(rb"(?m)^[^\t\n]*? (-?\d+)/-?\d+ +(?:\[\d+\] +)?(\d+)\.(\d{9}):.*")
_SIGNAL_RETURN = "__restore_rt"  # where a signal handler returns to


@dataclass
class PerfData:
    stacks: dict[int, Counter[Stack]]  # the stacks of each pid: root first, kernel frames marked, weighted by period
    samples: int
    lost_samples: int
    with_lines: dict[int, Counter[Stack]]
    skipped_samples: int = 0


class _SampleFilter:
    """Drops the samples that `keep` refuses from the text of `perf script`. It is given each one's pid and time."""

    def __init__(self, keep: Callable[[int, int], bool]) -> None:
        self.skipped = 0
        self._keep, self._is_kept = keep, True

    def __call__(self, block: bytes) -> bytes:
        kept, start = [], 0
        for header in _HEADER.finditer(block):
            if self._is_kept:
                kept.append(block[start : header.start()])
            start = header.start()
            self._is_kept = b"PERF_RECORD_" in header[0] or self._keep(int(header[1]), int(header[2] + header[3]))
            self.skipped += not self._is_kept
        if self._is_kept:
            kept.append(block[start:])
        return b"".join(kept)


def read_by_pid(path: Path, root: Path = Path("/"), keep: Callable[[int, int], bool] | None = None) -> PerfData:
    """Read a recording. For a process in a container, `root` is /proc/PID/root.

    `keep` chooses the samples, by their pids and their times in nanoseconds.
    """
    only = _SampleFilter(keep) if keep else None
    try:
        script, frames = _run_perf_script(path, by_pid=True, only=only)
    except BadProfile as error:
        raise BadProfile(f"{path.name} {error}") from None
    stacks: dict[int, Counter[Stack]] = defaultdict(Counter)
    lines: dict[int, Counter[Stack]] = defaultdict(Counter)
    for by_pid, names in ((stacks, _FrameNames(frames, root)), (lines, _FrameNames(frames, root, lines=True))):
        for source, chain, weight in script.stacks():
            by_pid[source.pid or 0][names.stack(chain)] += weight
    return PerfData(dict(stacks), script.samples(), script.lost, dict(lines), only.skipped if only else 0)


def read_perf_data(path: Path, event: str | None = None, lines: bool = False) -> Profile:
    script, frames = _run_perf_script(path)
    return script.profile(event, _FrameNames(frames, Path("/"), lines).stack)


def _run_perf_script(
    path: Path, by_pid: bool = False, only: _SampleFilter | None = None
) -> tuple[PerfScript[int], dict[Frame, int]]:
    """Return the samples, with each frame as a number from 1, and the number of each frame."""
    if not shutil.which("perf"):
        raise BadProfile("is a perf.data file, and perf is not installed: install it, or pass `perf script` output")
    frames: dict[Frame, int] = {}
    script = PerfScript(lambda frame: frames.setdefault(frame, len(frames) + 1), by_pid)
    argv = ["perf", "script", f"--input={path.absolute()}", "--force", "--no-inline", "--show-lost-events"]
    argv += ["--fields=+pid,+period,+ip,+sym,+symoff,+dso", f"--max-stack={_MAX_STACK}"]
    if only:
        argv.append("--ns")
    with (
        tempfile.TemporaryFile() as messages,
        process.spawn(argv, stdout=subprocess.PIPE, stderr=messages, env={"DEBUGINFOD_URLS": ""}) as perf,
    ):
        assert perf.stdout
        with contextlib.suppress(PermissionError):  # so that perf goes on unwinding while its output is parsed
            fcntl.fcntl(perf.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
        blocks = whole_lines(iter(partial(perf.stdout.read, 1 << 18), b""))
        script.read(filter(None, map(only, blocks)) if only else blocks)
        status = perf.wait()
        messages.seek(0)
        stderr = messages.read().decode(errors="replace")
    has_samples = script.samples() or script.lost or (only and only.skipped)
    if status or (stderr.strip() and not has_samples and "no samples" not in stderr):
        raise BadProfile(f"cannot be read by perf, so it may be damaged or cut short:\n{process.tail(stderr)}")
    return script, frames


class _FrameNames:
    """The names of each frame, as the place where a process was interrupted and as a caller."""

    def __init__(self, frames: dict[Frame, int], root: Path, lines: bool = False) -> None:
        self._lines = lines
        self._in_kernel = {number for frame, number in frames.items() if frame.in_kernel}
        self._as_leaf: dict[int, Stack] = {number: (frame.name(),) for frame, number in frames.items()}
        self._as_caller = dict(self._as_leaf)
        by_file = defaultdict(list)
        for frame, number in frames.items():
            if frame.file.startswith("/") and number not in self._in_kernel:
                by_file[frame.file].append((frame, number))
        for file, in_file in by_file.items():
            self._expand(file, root, in_file)

    def _expand(self, file: str, root: Path, frames: list[tuple[Frame, int]]) -> None:
        binary = open_binary(file, root)
        addresses = {}
        for frame, number in frames:
            if not frame.symbol and binary.find(_SIGNAL_RETURN, -1, frame.address):
                self._as_caller[number] = (_SIGNAL_RETURN,)  # the unwinder stepped a byte back, to before its start
            if frame.offset is None or not (symbol := binary.find(frame.symbol, frame.offset, frame.address)):
                continue
            if symbol.size and frame.offset > symbol.size:  # perf stretched a symbol over its nameless neighbours
                self._as_leaf[number] = self._as_caller[number] = (file_name(file),)
            else:
                # One byte back is within the call, whether or not perf's unwinder has stepped back already.
                addresses[number] = symbol.start + frame.offset, symbol.start + max(frame.offset - 1, 0)
        look_up = binary.inlined_with_lines if self._lines else binary.inlined
        inlined = look_up(itertools.chain.from_iterable(addresses.values()))
        for number, (exact, call) in addresses.items():
            self._as_leaf[number] += inlined[exact]
            self._as_caller[number] += inlined[call]

    def stack(self, chain: tuple[int, ...]) -> Stack:
        last = len(chain) - 1
        while last > 0 and chain[last] in self._in_kernel:
            last -= 1
        parts = [*map(self._as_caller.__getitem__, chain[:last]), *map(self._as_leaf.__getitem__, chain[last:])]
        return tuple(itertools.chain.from_iterable(parts))
