"""Find the function that a user wants probed, or say why it cannot be."""

import difflib
import functools
import mmap
from collections.abc import Iterable
from typing import NamedTuple

from pgdrill.errors import Unavailable
from pgdrill.profiles.symbols.binaries import Binary
from pgdrill.profiles.symbols.elf import Symbol

_NEARBY = 48_000  # bytes of code on either side, which covers most source files
_STEP_NEARBY, _STEP_ANYWHERE = 16, 48
_NAMED = 4


class Function(NamedTuple):
    address: int
    inlined_in: list[str]
    """Callers that have a copy of it, which no probe sees."""


def find_function(binary: Binary, name: str) -> Function:
    found = _find(binary, name)
    if isinstance(found, str):
        raise Unavailable(found)
    return found


@functools.cache
def _find(binary: Binary, name: str) -> Function | str:
    whole = [one for one in binary.functions if not {"cold", "part", "localalias"} & set(one.name.split(".")[1:])]
    exact = {one.start for one in binary.functions if one.name == name}
    starts = exact or {one.start for one in whole if one.name.partition(".")[0] == name}
    if len(starts) > 1:
        return (
            f"{len(starts)} functions are called {name}, in several files or as the compiler's copies: probe a caller"
        )
    if starts:
        [start] = starts
        return Function(
            start, _hosts(binary, name, (one for one in whole if abs(one.start - start) < _NEARBY), _STEP_NEARBY)
        )
    if _in_debug_strings(binary, name):
        if hosts := _hosts(binary, name, whole, _STEP_ANYWHERE):
            return (
                f"{name} is inlined, so it has no code of its own. Probe {' or '.join(hosts)}, or mark it pg_noinline"
            )
        return (
            f"{name} has no code of its own in this server: it is inlined, belongs to a library, or is no function. "
            "Probe its caller"
        )
    names = {one.name.partition(".")[0].lower(): one.name.partition(".")[0] for one in whole}
    if close := difflib.get_close_matches(name.lower(), names, 3, 0.85):
        return f"this server has no function {name}. Did you mean {' or '.join(names[one] for one in close)}?"
    if not binary.dwarf:
        return (
            f"{name} is missing from this server's symbols. Without debug information a static or inlined function "
            "cannot be found: install its debug symbols, or probe an exported caller"
        )
    return f"this server has no function {name}. `pgdrill top RUN` lists those that ran"


def _hosts(binary: Binary, name: str, among: Iterable[Symbol], step: int) -> list[str]:
    """The functions into which it was inlined, from a look at their code every `step` bytes."""
    owners = {at: one.name.partition(".")[0] for one in among for at in range(one.start, one.start + one.size, step)}
    hosts = dict.fromkeys(owners[at] for at, names in sorted(binary.inlined(owners).items()) if name in names)
    return [host for host in hosts if host != name][:_NAMED]


def _in_debug_strings(binary: Binary, name: str) -> bool:
    if not binary.dwarf:
        return False
    with binary.dwarf.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(b"\0%s\0" % name.encode()) >= 0
