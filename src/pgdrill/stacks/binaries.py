"""Programs and libraries, each read once, with the functions that were inlined at their addresses."""

import functools
import itertools
import shutil
from collections.abc import Iterable
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.stacks.elf import Elf
from pgdrill.stacks.frames import function_name
from pgdrill.stacks.profile import Stack
from pgdrill.system import process
from pgdrill.system.progress import warn


class Binary(Elf):
    def __init__(self, path: str, root: Path) -> None:
        super().__init__(path, root)
        self._inlined: dict[int, Stack] = {}

    def inlined(self, addresses: Iterable[int]) -> dict[int, Stack]:
        """For each address, the inlined functions within its symbol, outermost first. Ask for many at once."""
        wanted = set(addresses)
        if self.dwarf and (new := sorted(wanted - self._inlined.keys())):
            try:
                self._inlined.update(_ask_addr2line(self.dwarf, new))
            except PgdrillError as error:
                warn(f"functions inlined in {self.dwarf.name} are counted as their callers: {error}")
                self.dwarf = None
        return {address: self._inlined.get(address, ()) for address in wanted}


def open_binary(path: str, root: Path) -> Binary:
    """The file that a process whose root folder is `root` calls `path`."""
    try:
        status = (root / path.lstrip("/")).stat()
    except (OSError, ValueError):
        return Binary("", root)
    return _cached(path, root, (status.st_dev, status.st_ino, status.st_mtime_ns))


@functools.lru_cache(maxsize=64)
def _cached(path: str, root: Path, _version: tuple[int, ...]) -> Binary:
    return Binary(path, root)


def _ask_addr2line(file: Path, addresses: list[int]) -> dict[int, Stack]:
    if not shutil.which("addr2line"):
        raise PgdrillError("addr2line is missing; install binutils")
    feed = "".join(f"{address:#x}\n" for address in addresses).encode()
    argv = ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", f"--exe={file}"]
    output = process.run(argv, feed=feed, timeout=600, env={"DEBUGINFOD_URLS": ""}).stdout
    found = {}
    for answer in f"\n{output}".split("\n0x")[1:]:
        # After the address come a function and its source line for each level, the symbol's own function last.
        address, *lines = answer.rstrip("\n").split("\n")
        # A function that the compiler split in two, and then inlined again, is listed twice.
        _, *inlined = (name for name, _ in itertools.groupby(lines[::2][::-1] or ["??"]))
        found[int(address, 16)] = tuple(function_name(name) for name in inlined if name != "??")
    return found
