"""The little of an ELF file that naming an address takes: its segments, its functions and its debug file."""

import bisect
import mmap
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

_PT_LOAD = 1
_FUNCTION_TYPES = (2, 10)  # STT_FUNC, STT_GNU_IFUNC
_OBJECT = 1
_PAGE = 4096


class Symbol(NamedTuple):
    start: int
    size: int
    name: str


class _Section(NamedTuple):
    offset: int
    size: int
    link: int


class _Contents(NamedTuple):
    segments: list[tuple[int, int, int]]  # file offset, address, size
    symbols: list[Symbol]
    build_id: str
    debug_link: str
    has_dwarf: bool
    variables: Mapping[str, Symbol] = {}


class Elf:
    """A 64-bit little-endian program or library. Any other file has no symbols."""

    def __init__(self, path: str, root: Path) -> None:
        file = root / path.lstrip("/")
        own = _read(file)
        self.segments = own.segments
        self.variables = own.variables
        """Those that it exports."""
        self.build_id = own.build_id or None
        self.dwarf = file if own.has_dwarf else None
        """The file that has the debug information, if any has."""
        symbols = own.symbols
        for candidate in [] if own.has_dwarf else _debug_files(path, own, root):
            debug = _read(candidate)
            if debug.symbols and debug.build_id == own.build_id:
                symbols = symbols + debug.symbols
                self.dwarf = candidate if debug.has_dwarf else None
                break
        self._named: dict[str, list[Symbol]] = defaultdict(list)
        for symbol in symbols:
            self._named[symbol.name].append(symbol)
        # Of several names for one address, the last in this order is used: the plainest.
        self.functions = sorted(
            (symbol for symbol in symbols if symbol.size),
            key=lambda symbol: (symbol.start, not symbol.name.startswith("_"), -len(symbol.name), symbol.name),
        )

    def address_of(self, file_offset: int) -> int | None:
        places = (file_offset - offset + at for offset, at, size in self.segments if 0 <= file_offset - offset < size)
        return next(places, None)

    def symbol_at(self, address: int) -> Symbol | None:
        """The function that covers an address. In a stripped file, the nearest one before it is another function."""
        index = bisect.bisect_right(self.functions, address, key=lambda symbol: symbol.start) - 1
        if index >= 0 and address < self.functions[index].start + self.functions[index].size:
            return self.functions[index]
        return None

    def find(self, name: str, offset: int, printed: int) -> Symbol | None:
        """The function that perf calls `name`, given the address it printed for `name+offset`.

        Versions of perf print a file offset or a virtual address, which agree within a page. That part tells apart
        static functions of one name, and shows up a file that has changed since the recording.
        """
        fitting = {
            symbol.start: symbol
            for symbol in self._named.get(name.partition("@")[0], [])
            if (symbol.start + offset - printed) % _PAGE == 0
        }
        return fitting.popitem()[1] if len(fitting) == 1 else None


def _debug_files(path: str, contents: _Contents, root: Path) -> Iterator[Path]:
    if build_id := contents.build_id:
        yield root / f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    if contents.debug_link:
        folder = Path(path.lstrip("/")).parent
        for place in (root / folder, root / folder / ".debug", root / "usr/lib/debug" / folder):
            yield place / contents.debug_link


def _read(path: Path) -> _Contents:
    try:
        if path.is_file():
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                if data[:6] == b"\x7fELF\x02\x01":
                    return _parse(data)
    except (OSError, ValueError, IndexError, OverflowError, struct.error):
        pass  # its addresses stay unnamed, which the stack checks report
    return _Contents([], [], "", "", False)


def _parse(data: mmap.mmap) -> _Contents:
    def text(at: int) -> str:
        return data[at : data.find(b"\0", at)].decode(errors="surrogateescape")

    program_at, section_at, program_size, programs, section_size, count, names = struct.unpack_from(
        "<32xQQ6xHHHHH", data
    )
    headers = (struct.unpack_from("<I4xQQ8xQ", data, program_at + i * program_size) for i in range(programs))
    segments = [(offset, address, size) for kind, offset, address, size in headers if kind == _PT_LOAD]
    table = [struct.unpack_from("<II16xQQI", data, section_at + i * section_size) for i in range(count)]
    no_bits = 8  # a debug file lists the program's sections without their contents
    sections = {text(table[names][2] + name): _Section(*rest) for name, kind, *rest in table if kind != no_bits}

    symbols, variables = [], {}
    for section in filter(None, map(sections.get, (".symtab", ".dynsym"))):
        strings = table[section.link][2]
        entries = list(struct.iter_unpack("<IBxHQQ", data[section.offset : section.offset + section.size]))
        if section is sections.get(".dynsym"):
            found = (
                Symbol(start, size, text(strings + name))
                for name, info, _, start, size in entries
                if info & 15 == _OBJECT
            )
            variables = {one.name: one for one in found}
        symbols += [
            Symbol(start, size, text(strings + name).partition("@")[0])
            for name, info, defined, start, size in entries
            if defined and info & 15 in _FUNCTION_TYPES
        ]
    note, link = sections.get(".note.gnu.build-id"), sections.get(".gnu_debuglink")
    build_id = data[note.offset + 16 : note.offset + note.size].hex() if note else ""
    return _Contents(
        segments, symbols, build_id, text(link.offset) if link else "", ".debug_info" in sections, variables
    )
