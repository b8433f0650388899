"""The names of a server's LWLock tranches, from its own memory. Their numbers change with versions and patches."""

import re
import struct
from pathlib import Path

from pgdrill.profiles.symbols.binaries import open_binary

_NAME = re.compile(rb"([A-Za-z][\w<>: ]{0,62}|<unassigned:\d+>)\0")
_MOST = 200


def tranche_names(postmaster: int) -> dict[int, str]:
    """Up to PostgreSQL 16 they are in two arrays, and then in one. A stripped file has no symbol for the last, so each
    is found by its first names."""
    try:
        memory = _Image(postmaster)
    except OSError:
        return {}
    # These locks keep their numbers from release to release. From PostgreSQL 20 on, number 1 is unused.
    names = dict(enumerate(memory.array(rb"OidGen", rb"XidGen"), 2))
    names |= dict(enumerate(memory.array(rb"ShmemIndex", rb"OidGen")[:1], 1))
    if first := open_binary(f"/proc/{postmaster}/exe", Path("/")).variables.get("IndividualLWLockNames"):
        names = {number: name for number, name in names.items() if number < first.size // 8}
        names |= dict(enumerate(memory.array(rb"XactBuffer", rb"CommitT[sS]Buffer"), first.size // 8))
    return {number: name for number, name in names.items() if name}


class _Image:
    """The constant parts of the server's program, as they are loaded."""

    def __init__(self, pid: int) -> None:
        program = str(Path(f"/proc/{pid}/exe").readlink())
        lines = (line.split(maxsplit=5) for line in Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines())
        self._parts: dict[int, bytes] = {}
        with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
            for span, mode, *rest in lines:
                if rest[-1] == program and "w" not in mode:
                    start, end = (int(edge, 16) for edge in span.split("-"))
                    memory.seek(start)
                    self._parts[start] = memory.read(end - start)

    def array(self, first: bytes, second: bytes) -> list[str]:
        """The strings from those two on. A gap is empty."""
        pairs = (struct.pack("=QQ", one, two) for one in self._places(first) for two in self._places(second))
        found = next(
            (data[at:] for pair in pairs for data in self._parts.values() if (at := data.find(pair)) >= 0), b""
        )
        names = []
        for (pointer,) in struct.iter_unpack("=Q", found[: 8 * min(_MOST, len(found) // 8)]):
            if pointer and not (name := self._string(pointer)):
                break
            names.append(name if pointer else "")
        return names

    def _places(self, text: bytes) -> list[int]:
        return [start + one.start() for start, data in self._parts.items() for one in re.finditer(text + b"\0", data)]

    def _string(self, pointer: int) -> str:
        for start, data in self._parts.items():
            if 0 <= pointer - start < len(data) and (name := _NAME.match(data, pointer - start)):
                return name[1].decode()
        return ""
