"""Have the kernel drop every sample of a running perf but those of one process and its children.

perf can scope a CPU's clock only by cgroup. A BPF program on the event can test anything, here the parent's pid.
"""

import contextlib
import ctypes
import fcntl
import functools
import os
import platform
import struct
from pathlib import Path

from pgdrill.errors import Unavailable
from pgdrill.system.kernel import borrow_descriptor, syscall

_SYS_BPF = {"x86_64": 321, "aarch64": 280}
_BPF_PROG_LOAD, _BPF_PROG_TYPE_PERF_EVENT = 5, 7
_PERF_EVENT_IOC_SET_BPF = 0x40042408

_MOVE, _SET, _ADD, _SHIFT_RIGHT, _LOAD_32, _LOAD_64 = 0xBF, 0xB7, 0x07, 0x77, 0x61, 0x79
_SKIP_IF_EQUAL, _CALL, _EXIT = 0x15, 0x85, 0x95
_GET_CURRENT_PID_TGID, _GET_CURRENT_TASK, _PROBE_READ_KERNEL = 14, 35, 113

# By kind of BTF type: the bytes that follow its header, once and for each of its members.
_BTF_TRAILER = {1: 4, 3: 12, 14: 4, 17: 4}
_BTF_MEMBER = {4: 12, 5: 12, 6: 8, 13: 8, 15: 12, 19: 12}
_BTF_STRUCT = 4


def keep_only_family(perf: int, parent: int, resources: contextlib.ExitStack) -> list[int]:
    """Filter each event that the process `perf` has open. Raises Unavailable unless all of them took it.

    Returns descriptors of the events, which `resources` closes.
    """
    try:
        program = _load(_program(parent))
        resources.callback(os.close, program)
        events = []
        for link in Path(f"/proc/{perf}/fd").iterdir():
            if link.readlink().name == "anon_inode:[perf_event]":
                events.append(borrow_descriptor(perf, int(link.name)))
                resources.callback(os.close, events[-1])
                fcntl.ioctl(events[-1], _PERF_EVENT_IOC_SET_BPF, program)
    except OSError as error:
        raise Unavailable(f"cannot filter perf's samples: {error.strerror}") from error
    if not events:
        raise Unavailable("perf has no event open")
    return events


def _program(parent: int) -> bytes:
    """`return task->tgid == parent || task->real_parent->tgid == parent`"""

    def op(code: int, to: int = 0, source: int = 0, offset: int = 0, value: int = 0) -> bytes:
        return struct.pack("<BBhi", code, source << 4 | to, offset, value)

    def read_member(name: str, size: int) -> list[bytes]:
        """From the task in r0, into r0, by way of the stack."""
        return [
            op(_MOVE, 3, 0),
            op(_ADD, 3, value=offsets[name]),
            op(_MOVE, 1, 10),
            op(_ADD, 1, value=-8),
            op(_SET, 2, value=size),
            op(_CALL, value=_PROBE_READ_KERNEL),
            op(_LOAD_64 if size == 8 else _LOAD_32, 0, 10, -8),
        ]

    offsets = _task_offsets()
    if not {"real_parent", "tgid"} <= offsets.keys():
        raise Unavailable("the kernel's BTF does not say where a task's parent is")
    drop, keep = ([op(_SET, value=answer), op(_EXIT)] for answer in (0, 1))
    by_parent = [op(_CALL, value=_GET_CURRENT_TASK), *read_member("real_parent", 8), *read_member("tgid", 4)]
    by_parent += [op(_SKIP_IF_EQUAL, offset=len(drop), value=parent), *drop]
    by_pid = [op(_CALL, value=_GET_CURRENT_PID_TGID), op(_SHIFT_RIGHT, value=32)]
    return b"".join([*by_pid, op(_SKIP_IF_EQUAL, offset=len(by_parent), value=parent), *by_parent, *keep])


@functools.cache
def _task_offsets() -> dict[str, int]:
    """The byte offsets of task_struct's members, from the kernel's own description of its types."""
    btf = Path("/sys/kernel/btf/vmlinux").read_bytes()
    header, types, length, strings = struct.unpack_from("=4xIIII", btf)

    def text(offset: int) -> str:
        start = header + strings + offset
        return btf[start : btf.index(0, start)].decode()

    at = header + types
    while at < header + types + length:
        name, info = struct.unpack_from("=II", btf, at)
        kind, members = info >> 24 & 0x1F, info & 0xFFFF
        at += 12
        if kind == _BTF_STRUCT and text(name) == "task_struct":
            listed = struct.iter_unpack("=III", btf[at : at + 12 * members])
            return {text(member): (bits & 0xFFFFFF) // 8 for member, _, bits in listed}
        at += _BTF_TRAILER.get(kind, 0) + _BTF_MEMBER.get(kind, 0) * members
    return {}


def _load(code: bytes) -> int:
    if platform.machine() not in _SYS_BPF:
        raise Unavailable(f"samples cannot be filtered on {platform.machine()}")
    instructions, licence = ctypes.create_string_buffer(code), ctypes.create_string_buffer(b"Dual BSD/GPL")
    addresses = map(ctypes.addressof, (instructions, licence))
    request = ctypes.create_string_buffer(struct.pack("=IIQQ", _BPF_PROG_TYPE_PERF_EVENT, len(code) // 8, *addresses))
    return syscall(_SYS_BPF[platform.machine()], _BPF_PROG_LOAD, ctypes.addressof(request), len(request))
