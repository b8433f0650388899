"""The names of a server's LWLock tranches, from its own memory. Their numbers change with versions and patches."""

import contextlib
import itertools
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from pgdrill.profiles.symbols.binaries import open_binary

_NAME = re.compile(rb"([A-Za-z][\w<>: ]{0,62}|<unassigned:\d+>)\0")
_MAX_NAMES = 200
_POINTER_BYTES = 8


def tranche_names(postmaster: int) -> dict[int, str]:
    """Return the names by tranche number, or none if the server's memory cannot be read.

    Up to PostgreSQL 16 the names are in two arrays, and later in one. A stripped binary has no symbol for the last
    array, so each array is found by its first names.
    """
    try:
        memory = _ReadOnlyMemory(postmaster)
    except OSError:
        return {}
    # These locks keep their numbers from release to release. From PostgreSQL 20 on, number 1 is unused.
    names = dict(enumerate(memory.string_array(rb"OidGen", rb"XidGen"), 2))
    if memory.string_array(rb"ShmemIndex", rb"OidGen"):
        names[1] = "ShmemIndex"
    if first_array := open_binary(f"/proc/{postmaster}/exe", Path("/")).variables.get("IndividualLWLockNames"):
        individual_locks = first_array.size // _POINTER_BYTES
        names = {number: name for number, name in names.items() if number < individual_locks}
        names |= dict(enumerate(memory.string_array(rb"XactBuffer", rb"CommitT[sS]Buffer"), individual_locks))
    return {number: name for number, name in names.items() if name}


def variable_address(pid: int, name: str) -> int | None:
    """Return where one of the variables that a process's program exports lies in its memory."""
    executable = Path(f"/proc/{pid}/exe")
    binary = open_binary(str(executable), Path("/"))
    with contextlib.suppress(OSError, KeyError, StopIteration):
        mappings = Path(f"/proc/{pid}/maps").read_text(errors="surrogateescape").splitlines()
        first = next(line for line in mappings if line.endswith(f" {executable.readlink()}"))
        return int(first.partition("-")[0], 16) + binary.variables[name].start - (binary.address_of(0) or 0)
    return None


class _ReadOnlyMemory:
    """The read-only segments of a process's executable, as they are loaded."""

    def __init__(self, pid: int) -> None:
        executable = str(Path(f"/proc/{pid}/exe").readlink())
        self._segments: dict[int, bytes] = {}  # by start address
        with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
            for line in Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines():
                span, mode, *_, path = line.split(maxsplit=5)
                if path == executable and "w" not in mode:
                    start, end = (int(address, 16) for address in span.split("-"))
                    memory.seek(start)
                    self._segments[start] = memory.read(end - start)

    def string_array(self, first: bytes, second: bytes) -> list[str]:
        """Return the strings of an array of pointers, from the two that match these patterns on. NULL becomes ""."""
        names = []
        for (pointer,) in struct.iter_unpack("=Q", self._pointers_from(first, second)):
            name = self._string_at(pointer)
            if pointer and not name:
                break
            names.append(name)
        return names

    def _pointers_from(self, first: bytes, second: bytes) -> bytes:
        for addresses in itertools.product(self._addresses_of(first), self._addresses_of(second)):
            for segment in self._segments.values():
                offset = segment.find(struct.pack("=QQ", *addresses))
                if offset >= 0:
                    count = min(_MAX_NAMES, (len(segment) - offset) // _POINTER_BYTES)
                    return segment[offset : offset + count * _POINTER_BYTES]
        return b""

    def _addresses_of(self, pattern: bytes) -> Iterator[int]:
        for start, segment in self._segments.items():
            yield from (start + match.start() for match in re.finditer(pattern + b"\0", segment))

    def _string_at(self, address: int) -> str:
        for start, segment in self._segments.items():
            if start <= address < start + len(segment):
                match = _NAME.match(segment, address - start)
                return match[1].decode() if match else ""
        return ""
