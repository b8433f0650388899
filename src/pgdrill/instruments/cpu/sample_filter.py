"""Have the kernel drop every sample of a running perf but those of one process and its children.

perf can scope a CPU's clock only by cgroup. A BPF program on the event can test anything, here the parent's pid.

No library does this on every supported host:
- `perf record --filter` is refused for a clock event by perf 6.1 (Debian 12).
- libbpf reads BTF in 9 ms where this module takes 60. But version 0.5 (Ubuntu 22.04) rejects a newer kernel's BTF
  ("Unsupported BTF_KIND:19"), and its bpf_prog_load takes other arguments than that of 1.0. Nor does it assemble.
- On PyPI, bpf-asm and ebpfcat are under the GPL, and pythonbpf needs pylibbpf, which has no wheel for arm64.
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
from pgdrill.system.kernel import duplicate_descriptors, syscall

_SYS_BPF = {"x86_64": 321, "aarch64": 280}
_BPF_PROG_LOAD, _BPF_PROG_TYPE_PERF_EVENT = 5, 7
_PERF_EVENT_IOC_SET_BPF = 0x40042408

# Opcodes, then the numbers of the kernel's helper functions, from linux/bpf.h.
_MOVE, _SET, _ADD, _SHIFT_RIGHT, _LOAD_32, _LOAD_64 = 0xBF, 0xB7, 0x07, 0x77, 0x61, 0x79
_SKIP_IF_EQUAL, _CALL, _EXIT = 0x15, 0x85, 0x95
_GET_CURRENT_PID_TGID, _GET_CURRENT_TASK, _PROBE_READ_KERNEL = 14, 35, 113
_FRAME_POINTER = 10  # a register

# From linux/btf.h. A type's header is followed by a fixed part or by its members, whose sizes depend on its kind.
_BTF_TYPE_BYTES = 12
_BTF_FIXED_BYTES = {1: 4, 3: 12, 14: 4, 17: 4}  # INT, ARRAY, VAR, DECL_TAG
_BTF_MEMBER_BYTES = {4: 12, 5: 12, 6: 8, 13: 8, 15: 12, 19: 12}  # STRUCT, UNION, ENUM, FUNC_PROTO, DATASEC, ENUM64
_BTF_KIND_STRUCT = 4


def keep_only_family(perf: int, parent: int, resources: contextlib.ExitStack) -> list[int]:
    """Filter each event that the process `perf` has open, or raise Unavailable if any cannot be filtered.

    Return descriptors of the events, which `resources` closes.
    """
    try:
        program = _load(_program(parent))
        resources.callback(os.close, program)
        events = []
        for event in duplicate_descriptors(perf, ["anon_inode:[perf_event]"]):
            events.append(event)
            resources.callback(os.close, event)
            fcntl.ioctl(event, _PERF_EVENT_IOC_SET_BPF, program)
    except OSError as error:
        raise Unavailable(f"cannot filter perf's samples: {error.strerror}") from error
    if not events:
        raise Unavailable("perf has no event open")
    return events


def _program(parent: int) -> bytes:
    """Assemble `return task->tgid == parent || task->real_parent->tgid == parent`."""
    offsets = _task_offsets()
    if not {"real_parent", "tgid"} <= offsets.keys():
        raise Unavailable("the kernel's BTF does not say where a task's parent is")
    drop = [_op(_SET, value=0), _op(_EXIT)]
    keep = [_op(_SET, value=1), _op(_EXIT)]
    test_parent = [_op(_CALL, value=_GET_CURRENT_TASK), *_read(offsets["real_parent"], 8), *_read(offsets["tgid"], 4)]
    test_parent += [_op(_SKIP_IF_EQUAL, offset=len(drop), value=parent), *drop]
    test_self = [_op(_CALL, value=_GET_CURRENT_PID_TGID), _op(_SHIFT_RIGHT, value=32)]
    test_self += [_op(_SKIP_IF_EQUAL, offset=len(test_parent), value=parent)]
    return b"".join([*test_self, *test_parent, *keep])


def _read(offset: int, size: int) -> list[bytes]:
    """Assemble `probe_read_kernel(&slot, size, r0 + offset); r0 = slot`, with the slot on the stack."""
    return [
        _op(_MOVE, target=3, source=0),
        _op(_ADD, target=3, value=offset),
        _op(_MOVE, target=1, source=_FRAME_POINTER),
        _op(_ADD, target=1, value=-8),
        _op(_SET, target=2, value=size),
        _op(_CALL, value=_PROBE_READ_KERNEL),
        _op(_LOAD_64 if size == 8 else _LOAD_32, target=0, source=_FRAME_POINTER, offset=-8),
    ]


def _op(opcode: int, target: int = 0, source: int = 0, offset: int = 0, value: int = 0) -> bytes:
    return struct.pack("<BBhi", opcode, source << 4 | target, offset, value)


@functools.cache
def _task_offsets() -> dict[str, int]:
    """Return the byte offsets of task_struct's members, from BTF, the kernel's own description of its types."""
    btf = Path("/sys/kernel/btf/vmlinux").read_bytes()
    header_bytes, types_offset, types_bytes, strings_offset = struct.unpack_from("=4xIIII", btf)

    def string_at(offset: int) -> str:
        start = header_bytes + strings_offset + offset
        return btf[start : btf.index(0, start)].decode()

    position = header_bytes + types_offset
    while position < header_bytes + types_offset + types_bytes:
        name, info = struct.unpack_from("=II", btf, position)
        kind, member_count = info >> 24 & 0x1F, info & 0xFFFF
        start = position + _BTF_TYPE_BYTES
        position = start + _BTF_FIXED_BYTES.get(kind, 0) + _BTF_MEMBER_BYTES.get(kind, 0) * member_count
        if kind == _BTF_KIND_STRUCT and string_at(name) == "task_struct":
            members = struct.iter_unpack("=III", btf[start:position])
            return {string_at(member): (bit_offset & 0xFFFFFF) // 8 for member, _, bit_offset in members}
    return {}


def _load(code: bytes) -> int:
    if platform.machine() not in _SYS_BPF:
        raise Unavailable(f"samples cannot be filtered on {platform.machine()}")
    instructions, licence = ctypes.create_string_buffer(code), ctypes.create_string_buffer(b"Dual BSD/GPL")
    addresses = map(ctypes.addressof, (instructions, licence))
    request = ctypes.create_string_buffer(struct.pack("=IIQQ", _BPF_PROG_TYPE_PERF_EVENT, len(code) // 8, *addresses))
    return syscall(_SYS_BPF[platform.machine()], _BPF_PROG_LOAD, ctypes.addressof(request), len(request))
