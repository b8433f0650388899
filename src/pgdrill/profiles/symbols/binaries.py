"""Programs and libraries, each read once, with the functions that were inlined at their addresses."""

import functools
import itertools
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.profiles.frames import function_name
from pgdrill.profiles.profile import Stack
from pgdrill.profiles.symbols.elf import Elf
from pgdrill.system import process
from pgdrill.system.progress import warn

_LOCATION = re.compile(r"(.*):([1-9]\d*)(?: \(discriminator \d+\))?")
_IN_POSTGRESQL = re.compile(r".*/((?:src/(?:backend|include|common|port|timezone|pl)|contrib)/.*)")

# The symbol's function and then those inlined in it, each with its line's frame. Either may be empty.
_Levels = tuple[tuple[str, str], ...]


class Binary(Elf):
    def __init__(self, path: str, root: Path) -> None:
        super().__init__(path, root)
        self._known_levels: dict[int, _Levels] = {}

    def inlined(self, addresses: Iterable[int]) -> dict[int, Stack]:
        """Return the functions inlined at each address, outermost first. Ask for many addresses at once."""
        by_address = self._levels(addresses)
        return {address: tuple(name for name, _ in levels[1:] if name) for address, levels in by_address.items()}

    def inlined_with_lines(self, addresses: Iterable[int]) -> dict[int, Stack]:
        """Like `inlined`, but with a frame `@FILE:LINE` for the symbol and after each inlined function."""
        stacks = {}
        for address, levels in self._levels(addresses).items():
            frames = list(itertools.chain.from_iterable(levels))
            stacks[address] = tuple(frame for frame in frames[1:] if frame)
        return stacks

    def _levels(self, addresses: Iterable[int]) -> dict[int, _Levels]:
        unique = set(addresses)
        if (dwarf := self.dwarf) and (new := sorted(unique - self._known_levels.keys())):
            try:
                self._known_levels.update(_ask_addr2line(dwarf, new))
            except PgdrillError as error:
                warn(f"functions inlined in {dwarf.name} are counted as their callers: {error}")
                self.dwarf = None
        return {address: self._known_levels.get(address, ()) for address in unique}


def open_binary(path: str, root: Path) -> Binary:
    """Open the file that a process whose root folder is `root` calls `path`."""
    try:
        status = (root / path.lstrip("/")).stat()
    except (OSError, ValueError):
        return Binary("", root)
    return _cached_binary(path, root, (status.st_dev, status.st_ino, status.st_mtime_ns))


@functools.lru_cache(maxsize=64)
def _cached_binary(path: str, root: Path, _version: tuple[int, ...]) -> Binary:
    return Binary(path, root)


def _ask_addr2line(file: Path, addresses: list[int]) -> dict[int, _Levels]:
    if not shutil.which("addr2line"):
        raise PgdrillError("addr2line is missing; install binutils")
    feed = "".join(f"{address:#x}\n" for address in addresses).encode()
    argv = ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", f"--exe={file}"]
    output = process.run(argv, feed=feed, timeout=600, env={"DEBUGINFOD_URLS": ""}).stdout
    by_address = {}
    for answer in f"\n{output}".split("\n0x")[1:]:
        # After the address come a function and its source line for each level, the symbol's own function last.
        address, *lines = answer.rstrip("\n").split("\n")
        # A function that the compiler split in two, and then inlined again, is listed twice.
        levels = itertools.groupby(reversed([*zip(lines[::2], lines[1::2], strict=False)]), lambda level: level[0])
        by_address[int(address, 16)] = tuple(
            ("" if name == "??" else function_name(name), _line_frame([*group][-1][1])) for name, group in levels
        )
    return by_address


def _line_frame(location: str) -> str:
    """Return the frame for addr2line's `FILE:LINE`, or "" for no line or one in a system header or library."""
    if not (match := _LOCATION.fullmatch(location)):
        return ""
    path = os.path.normpath(match[1])
    if in_tree := _IN_POSTGRESQL.fullmatch(f"/{path}"):
        path = in_tree[1]
    elif not path.startswith("/") or path.startswith(("/usr/include/", "/usr/lib/")):
        return ""
    return f"@{path.replace(';', '_')}:{match[2]}"
