"""Pause and resume processes that pgdrill started. If pgdrill dies, its janitor resumes them."""

import contextlib
import os
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path

from pgdrill.system import janitor
from pgdrill.system.process import process_state, wait_until

_TIMEOUT_SECONDS = 5  # A process first finishes an uninterruptible syscall, such as fsync.
_POLL_SECONDS = 0.0002


class Freezer:
    """Pauses whole cgroups in the order given, and resumes them in reverse. `pause` waits until all have stopped."""

    def __init__(self, cgroups: Sequence[Path]) -> None:
        self._cgroups = cgroups

    def pause(self) -> None:
        for cgroup in self._cgroups:
            (cgroup / "cgroup.freeze").write_bytes(b"1")
        events = [cgroup / "cgroup.events" for cgroup in self._cgroups]
        wait_until(lambda: all(b"frozen 1" in file.read_bytes() for file in events), _TIMEOUT_SECONDS, _POLL_SECONDS)

    def resume(self) -> None:
        for cgroup in reversed(self._cgroups):
            (cgroup / "cgroup.freeze").write_bytes(b"0")


class Stopper:
    """Works like Freezer, but on processes and with SIGSTOP, which needs no root."""

    def __init__(self, pids: Sequence[int]) -> None:
        self._pids = list(pids)

    def pause(self) -> None:
        self._signal(self._pids.copy(), signal.SIGSTOP)
        for pid in self._pids:
            wait_until(lambda: process_state(pid) not in ("R", "S", "D"), _TIMEOUT_SECONDS, _POLL_SECONDS)  # noqa: B023

    def resume(self) -> None:
        self._signal(self._pids[::-1], signal.SIGCONT)

    def _signal(self, pids: list[int], signum: int) -> None:
        for pid in pids:
            try:
                os.kill(pid, signum)
            except ProcessLookupError:
                self._pids.remove(pid)  # before another process can get the number


@contextlib.contextmanager
def pauser(pids: Sequence[int], cgroups: Sequence[Path | None] = ()) -> Iterator[Freezer | Stopper]:
    """Yield a Freezer if all the cgroups can freeze, else a Stopper for the pids. Resume them when the block ends."""
    freezable = [cgroup for cgroup in cgroups if cgroup and (cgroup / "cgroup.freeze").exists()]
    by_cgroup = bool(cgroups) and len(freezable) == len(cgroups)
    instance = Freezer(freezable) if by_cgroup else Stopper(pids)
    stopped_pids = "" if by_cgroup else " ".join(map(str, pids))
    janitor.watch("stopped", stopped_pids)
    try:
        yield instance
    finally:
        instance.resume()
        janitor.forget("stopped", stopped_pids)
