"""Read what it takes to name an address from an ELF file: the segments, the functions and the debug file."""

import bisect
import contextlib
import mmap
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple, cast

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection, SymbolTableSection

_FUNCTION_TYPES = (2, 10)  # STT_FUNC, STT_GNU_IFUNC
_VARIABLE_TYPE = 1  # STT_OBJECT
_PAGE_BYTES = 4096


class Symbol(NamedTuple):
    start: int
    size: int
    name: str


@dataclass
class _Contents:
    segments: list[tuple[int, int, int]] = field(default_factory=list)  # file offset, address, size
    functions: list[Symbol] = field(default_factory=list)
    variables: dict[str, Symbol] = field(default_factory=dict)  # only the exported ones
    build_id: str | None = None
    debug_link: str = ""
    has_dwarf: bool = False


class Elf:
    """A 64-bit little-endian program or library. Any other file has no symbols."""

    def __init__(self, path: str, root: Path) -> None:
        file = root / path.lstrip("/")
        contents = _read(file)
        self.segments = contents.segments
        self.variables = contents.variables
        self.build_id = contents.build_id
        self.dwarf = file if contents.has_dwarf else None  # the file that has the debug information, if there is one
        functions = contents.functions
        if not contents.has_dwarf:
            for candidate in _debug_files(path, contents, root):
                debug = _read(candidate)
                if debug.functions and debug.build_id == contents.build_id:
                    functions += debug.functions
                    self.dwarf = candidate if debug.has_dwarf else None
                    break
        self._by_name: dict[str, list[Symbol]] = defaultdict(list)
        for symbol in functions:
            self._by_name[symbol.name].append(symbol)
        # Of several names for one address, the plainest sorts last, and `symbol_at` takes the last.
        self.functions = sorted(
            (symbol for symbol in functions if symbol.size),
            key=lambda symbol: (symbol.start, not symbol.name.startswith("_"), -len(symbol.name), symbol.name),
        )

    def address_of(self, file_offset: int) -> int | None:
        for offset, address, size in self.segments:
            if offset <= file_offset < offset + size:
                return address + file_offset - offset
        return None

    def symbol_at(self, address: int) -> Symbol | None:
        """Return the function that covers an address. In a stripped file, the nearest symbol may be another's."""
        index = bisect.bisect_right(self.functions, address, key=lambda symbol: symbol.start) - 1
        if index >= 0 and address < self.functions[index].start + self.functions[index].size:
            return self.functions[index]
        return None

    def find(self, name: str, offset: int, printed_address: int) -> Symbol | None:
        """Return the function that perf calls `name`, given the address that perf printed for `name+offset`.

        Versions of perf print a file offset or a virtual address, and the two agree within a page. Those low bits tell
        apart static functions of one name, and reveal a file that has changed since the recording.
        """
        matches = {
            symbol.start: symbol
            for symbol in self._by_name.get(name.partition("@")[0], [])
            if (symbol.start + offset - printed_address) % _PAGE_BYTES == 0
        }
        return matches.popitem()[1] if len(matches) == 1 else None


def _debug_files(path: str, contents: _Contents, root: Path) -> Iterator[Path]:
    if build_id := contents.build_id:
        yield root / f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    if contents.debug_link:
        folder = Path(path.lstrip("/")).parent
        for debug_folder in (root / folder, root / folder / ".debug", root / "usr/lib/debug" / folder):
            yield debug_folder / contents.debug_link


def _read(path: Path) -> _Contents:
    """Read a file. A damaged one has no contents, so its addresses stay unnamed, which the stack checks report."""
    with contextlib.suppress(Exception):  # pyelftools raises many kinds of error for a damaged file
        if path.is_file():
            # Unlike a file's, a mapping's `read` allocates no more than the file holds, whatever size a header claims.
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                elf = ELFFile(cast(IO[bytes], data))
                if elf.elfclass == 64 and elf.little_endian:
                    return _parse(elf, data)
    return _Contents()


def _parse(elf: ELFFile, data: mmap.mmap) -> _Contents:
    contents = _Contents()
    contents.segments = [(load["p_offset"], load["p_vaddr"], load["p_filesz"]) for load in elf.iter_segments("PT_LOAD")]
    # A debug file lists the program's sections without their contents, as SHT_NOBITS.
    sections = {section.name: section for section in elf.iter_sections() if section["sh_type"] != "SHT_NOBITS"}
    contents.has_dwarf = ".debug_info" in sections
    if isinstance(notes := sections.get(".note.gnu.build-id"), NoteSection):
        contents.build_id = next((note["n_descdata"].hex() for note in notes.iter_notes()), None)
    if link := sections.get(".gnu_debuglink"):
        contents.debug_link = _string_at(data, link["sh_offset"])
    for table in (sections.get(".symtab"), sections.get(".dynsym")):
        if isinstance(table, SymbolTableSection):
            _add_symbols(contents, table, data)
    return contents


def _add_symbols(contents: _Contents, table: SymbolTableSection, data: mmap.mmap) -> None:
    # With pyelftools' iter_symbols, opening a postgres takes 7 times as long: 1.2 s instead of 0.16 s.
    strings = table.stringtable["sh_offset"]
    entries = data[table["sh_offset"] : table["sh_offset"] + table["sh_size"]]
    for name, info, defined, start, size in struct.iter_unpack("<IBxHQQ", entries):  # Elf64_Sym
        if defined and info & 15 in _FUNCTION_TYPES:
            contents.functions.append(Symbol(start, size, _string_at(data, strings + name).partition("@")[0]))
        elif info & 15 == _VARIABLE_TYPE and table.name == ".dynsym":
            variable = Symbol(start, size, _string_at(data, strings + name))
            contents.variables[variable.name] = variable


def _string_at(data: mmap.mmap, offset: int) -> str:
    return data[offset : data.find(b"\0", offset)].decode(errors="surrogateescape")
