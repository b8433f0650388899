"""Describe running processes to perf, as records in the format of perf_event_open(2).

perf can describe every process on the host or none. These records let it record a cgroup, name the server's
functions, and still hold nothing about any other process.
"""

import contextlib
import mmap
import struct
from collections.abc import Iterable
from pathlib import Path

_COMM, _MMAP2 = 3, 10
_USER, _DATA = 2, 1 << 13
_SAMPLE_ID = bytes(48)  # perf reads it backwards from a record's end; zeros mean "before every sample"


def describe_processes(pids: Iterable[int]) -> bytes:
    records = []
    for pid in pids:
        with contextlib.suppress(OSError):  # it has exited
            name = Path(f"/proc/{pid}/comm").read_bytes().rstrip(b"\n")
            maps = Path(f"/proc/{pid}/maps").read_bytes()
            records.append(_record(_COMM, 0, struct.pack("=II", pid, pid), name))
            records += [_mapping(pid, line) for line in maps.splitlines()]
    return b"".join(records)


def _mapping(pid: int, line: bytes) -> bytes:
    """Code, and the read-only parts of files, which is where the unwinder's tables are."""
    span, mode, offset, device, inode, *rest = line.split(maxsplit=5)
    code = b"x" in mode
    if not code and not (rest and mode == b"r--p"):
        return b""
    start, end = (int(address, 16) for address in span.split(b"-"))
    major, minor = (int(number, 16) for number in device.split(b":"))
    protection = mmap.PROT_READ | (mmap.PROT_EXEC if code else 0)
    where = struct.pack("=IIQQQ", pid, pid, start, end - start, int(offset, 16))
    what = struct.pack("=IIQQII", major, minor, int(inode), 0, protection, mmap.MAP_PRIVATE)
    return _record(_MMAP2, _USER if code else _USER | _DATA, where + what, rest[0] if rest else b"//anon")


def _record(kind: int, misc: int, fields: bytes, name: bytes) -> bytes:
    body = fields + name + bytes(8 - len(name) % 8) + _SAMPLE_ID
    return struct.pack("=IHH", kind, misc, 8 + len(body)) + body
