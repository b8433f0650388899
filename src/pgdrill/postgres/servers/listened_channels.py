"""The channels that a backend listens on, from async.c's list in its own memory. Only that session can ask by SQL.

Nothing but the list is read. The backend is not stopped, and no probe is attached.
"""

import contextlib
import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.hash import GNUHashSection

from pgdrill.postgres.sql_text import MAX_NAME_BYTES
from pgdrill.postgres.versions import TARGETED_WAKEUPS_FROM

MAX_NAMES = 16  # Of a longer list, the oldest and the newest channels are read.
_LIST = struct.Struct("=iii4xQ")  # a List's tag, length and capacity, and the address of its cells
_POINTER = struct.Struct("=Q")
_MAX_TAG = 1000
_AT_ENTRY = 9  # among the values that the kernel gives a new program: the address of its entry point


class Channels(NamedTuple):
    total: int
    names: list[str]


@dataclass(frozen=True)
class ListenedChannels:
    """Packages strip the name of the list's variable. But pg_listening_channels() is exported, and loads it."""

    candidates: list[int]  # the addresses of the variables that the function may load

    @classmethod
    def find(cls, postmaster: int | None, major: int) -> Self | None:
        """Return None where the list cannot be found. From PostgreSQL 19 on, it is a hash table."""
        if postmaster is None or major >= TARGETED_WAKEUPS_FROM:
            return None
        with contextlib.suppress(OSError, ELFError), Path(f"/proc/{postmaster}/exe").open("rb") as file:
            elf = ELFFile(file)
            values = dict(struct.iter_unpack("=QQ", Path(f"/proc/{postmaster}/auxv").read_bytes()))
            base = values[_AT_ENTRY] - elf["e_entry"]
            if variables := loaded_variables(elf, "pg_listening_channels"):
                return cls([base + address for address in variables])
        return None

    def read(self, backend: int) -> Channels | None:
        """Return None if the backend, given by the host's pid, has no channel, or is just changing them."""
        with contextlib.suppress(OSError), Path(f"/proc/{backend}/mem").open("rb", buffering=0) as memory:
            for address in self.candidates:
                if channels := read_list(lambda at, size: os.pread(memory.fileno(), size, at), address):
                    return channels
        return None


def read_list(read: Callable[[int, int], bytes], variable: int) -> Channels | None:
    """Return the List of names that a variable points to. `read` takes an address and a size."""
    with contextlib.suppress(OSError, OverflowError, struct.error):
        channels = _read_names(read, variable)
        # The backend may have freed a name meanwhile, and put something else there.
        return channels if channels == _read_names(read, variable) else None
    return None


def _read_names(read: Callable[[int, int], bytes], variable: int) -> Channels | None:
    [address] = _POINTER.unpack(read(variable, _POINTER.size))
    tag, length, capacity, cells = _LIST.unpack(read(address, _LIST.size))
    if not (0 < tag < _MAX_TAG and 0 < length <= capacity):
        return None
    half, names = MAX_NAMES // 2, []
    for index in range(length) if length <= MAX_NAMES else [*range(half), *range(length - half, length)]:
        [cell] = _POINTER.unpack(read(cells + index * _POINTER.size, _POINTER.size))
        name, end, _ = read(cell, MAX_NAME_BYTES + 1).partition(b"\0")
        if not (name and end):
            return None
        names.append(name.decode(errors="backslashreplace"))
    return Channels(length, names)


def loaded_variables(elf: ELFFile, function: str) -> list[int]:
    """Return the addresses in .bss that an exported function's code may refer to."""
    exports, variables = elf.get_section_by_name(".gnu.hash"), elf.get_section_by_name(".bss")
    symbol = exports.get_symbol(function) if isinstance(exports, GNUHashSection) else None
    decode = {"EM_X86_64": _x86_addresses, "EM_AARCH64": _arm_addresses}.get(elf["e_machine"])
    if not (symbol and variables and decode):
        return []
    start = symbol["st_value"]
    elf.stream.seek(next(elf.address_offsets(start)))
    bss = range(variables["sh_addr"], variables["sh_addr"] + variables["sh_size"])
    addresses = decode(elf.stream.read(symbol["st_size"]), start)
    return sorted({address for address in addresses if address in bss and address % _POINTER.size == 0})


def _x86_addresses(code: bytes, start: int) -> Iterator[int]:
    """An operand that is relative to the next instruction has the bits 00xxx101, and then the distance."""
    for index in range(len(code) - 4):
        if code[index] & 0xC7 == 0x05:
            yield start + index + 5 + int.from_bytes(code[index + 1 : index + 5], "little", signed=True)


def _arm_addresses(code: bytes, start: int) -> Iterator[int]:
    """ADRP puts a page's address into a register, ADD may add to it, and LDR loads from a distance beyond that."""
    registers: dict[int, int] = {}
    for index, (word,) in enumerate(struct.iter_unpack("<I", code)):
        target, source, distance = word & 31, word >> 5 & 31, word >> 10 & 0xFFF
        if word & 0x9F000000 == 0x90000000:  # ADRP; the variables lie after the code, so its distance is positive.
            pages = (word >> 5 & 0x7FFFF) << 2 | word >> 29 & 3
            registers[target] = ((start + 4 * index) & ~0xFFF) + (pages << 12)
        elif word & 0xFFC00000 == 0x91000000 and source in registers:  # ADD
            registers[target] = registers[source] + distance
        elif word & 0xFFC00000 == 0xF9400000 and source in registers:  # LDR
            yield registers[source] + 8 * distance
