"""System calls that Python does not wrap."""

import ctypes
import os

_SYS_PIDFD_GETFD = 438
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER, _PR_GET_CHILD_SUBREAPER = 36, 37


def syscall(*arguments: int) -> int:
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def die_with_parent(signum: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signum))


def set_subreaper(enabled: bool) -> bool:
    """Set whether this process adopts the orphans among its descendants. Return the previous setting."""
    libc, before = ctypes.CDLL(None), ctypes.c_int()
    libc.prctl(_PR_GET_CHILD_SUBREAPER, ctypes.byref(before))
    libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(enabled))
    return bool(before.value)


def duplicate_descriptor(pid: int, descriptor: int) -> int:
    """Duplicate another process's file descriptor. The caller must close the duplicate."""
    pidfd = os.pidfd_open(pid)
    try:
        return syscall(_SYS_PIDFD_GETFD, pidfd, descriptor, 0)
    finally:
        os.close(pidfd)
