"""System calls that Python does not wrap."""

import ctypes
import os
from collections.abc import Collection, Iterator
from pathlib import Path

_SYS_PIDFD_GETFD = 438
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def syscall(*arguments: int) -> int:
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def die_with_parent(signum: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signum))


def set_subreaper(enabled: bool) -> None:
    """Set whether this process adopts the orphans among its descendants."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(enabled))


def duplicate_descriptor(pid: int, descriptor: int) -> int:
    """Duplicate another process's file descriptor. The caller must close the duplicate."""
    pidfd = os.pidfd_open(pid)
    try:
        return syscall(_SYS_PIDFD_GETFD, pidfd, descriptor, 0)
    finally:
        os.close(pidfd)


def duplicate_descriptors(pid: int, kinds: Collection[str]) -> Iterator[int]:
    """Duplicate each of a process's descriptors that is of one of these kinds, as /proc/PID/fd names them."""
    for link in Path(f"/proc/{pid}/fd").iterdir():
        if link.readlink().name in kinds:
            yield duplicate_descriptor(pid, int(link.name))
