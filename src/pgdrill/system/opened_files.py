"""Learn from inotify which of the given files are opened, by any program."""

import contextlib
import ctypes
import os
import struct
from collections.abc import Iterable
from pathlib import Path

_IN_OPEN, _IN_ONESHOT = 0x20, 0x80000000
_EVENT = struct.Struct("iIII")  # An event on a file has no name after it.


class OpenedFiles:
    """If inotify is unavailable, no file counts as opened."""

    def __init__(self, paths: Iterable[Path]) -> None:
        libc = ctypes.CDLL(None)
        self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._paths: dict[int, list[Path]] = {}
        for path in paths:
            watch = libc.inotify_add_watch(self._descriptor, os.fsencode(path), ctypes.c_uint32(_IN_OPEN | _IN_ONESHOT))
            self._paths.setdefault(watch, []).append(path)

    def newly_opened(self) -> list[Path]:
        """Return the files that were opened for the first time since the last call."""
        try:
            events = _EVENT.iter_unpack(os.read(self._descriptor, 1 << 16))
        except OSError:
            return []
        return [path for watch, mask, _, _ in events if mask & _IN_OPEN for path in self._paths[watch]]

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.close(self._descriptor)
