"""Describe running processes to perf, as records in the format of perf_event_open(2).

perf can describe every process on the host or none. These records let it record a cgroup, name the server's
functions, and still hold nothing about any other process.
"""

import contextlib
import mmap
import struct
from collections.abc import Iterable
from pathlib import Path

_RECORD_COMM, _RECORD_MMAP2 = 3, 10
_MISC_USER, _MISC_MMAP_DATA = 2, 1 << 13
_SAMPLE_ID = bytes(48)  # perf reads it backwards from a record's end; zeros mean "before every sample"


def describe_processes(pids: Iterable[int]) -> bytes:
    records = []
    for pid in pids:
        with contextlib.suppress(OSError):  # The process has exited.
            name = Path(f"/proc/{pid}/comm").read_bytes().rstrip(b"\n")
            maps = Path(f"/proc/{pid}/maps").read_bytes()
            records.append(_record(_RECORD_COMM, 0, struct.pack("=II", pid, pid), name))
            records += [_mmap_record(pid, line) for line in maps.splitlines()]
    return b"".join(records)


def _mmap_record(pid: int, line: bytes) -> bytes:
    """Describe a line of /proc/PID/maps if it maps code, or a file's read-only part, where unwind tables are."""
    span, mode, offset, device, inode, *path = line.split(maxsplit=5)
    if b"x" in mode:
        misc, protection = _MISC_USER, mmap.PROT_READ | mmap.PROT_EXEC
    elif path and mode == b"r--p":
        misc, protection = _MISC_USER | _MISC_MMAP_DATA, mmap.PROT_READ
    else:
        return b""
    start, end = (int(address, 16) for address in span.split(b"-"))
    major, minor = (int(number, 16) for number in device.split(b":"))
    fields = struct.pack("=IIQQQ", pid, pid, start, end - start, int(offset, 16))
    fields += struct.pack("=IIQQII", major, minor, int(inode), 0, protection, mmap.MAP_PRIVATE)
    return _record(_RECORD_MMAP2, misc, fields, path[0] if path else b"//anon")


def _record(kind: int, misc: int, fields: bytes, name: bytes) -> bytes:
    body = fields + name + bytes(8 - len(name) % 8) + _SAMPLE_ID
    return struct.pack("=IHH", kind, misc, 8 + len(body)) + body
