"""Find the function that a user wants probed, or say why it cannot be."""

import difflib
import functools
import mmap
from collections.abc import Iterable
from typing import NamedTuple

from pgdrill.errors import Unavailable
from pgdrill.profiles.symbols.binaries import Binary
from pgdrill.profiles.symbols.elf import Symbol

_NEARBY_BYTES = 48_000  # of code on either side of a function, which covers most source files
_STEP_NEARBY_BYTES, _STEP_ANYWHERE_BYTES = 16, 48
_MAX_CALLERS = 4


class Function(NamedTuple):
    address: int
    inlined_in: list[str]  # the callers that have a copy of the function, which no probe sees


def find_function(binary: Binary, name: str) -> Function:
    result = _function_or_reason(binary, name)
    if isinstance(result, str):
        raise Unavailable(result)
    return result


@functools.cache
def _function_or_reason(binary: Binary, name: str) -> Function | str:
    fragments = {"cold", "part", "localalias"}
    whole = [symbol for symbol in binary.functions if fragments.isdisjoint(symbol.name.split(".")[1:])]
    exact = {symbol.start for symbol in binary.functions if symbol.name == name}
    starts = exact or {symbol.start for symbol in whole if _source_name(symbol) == name}
    if (count := len(starts)) > 1:
        return f"{count} functions are called {name}, in several files or as the compiler's copies: probe a caller"
    if starts:
        [start] = starts
        nearby = (symbol for symbol in whole if abs(symbol.start - start) < _NEARBY_BYTES)
        return Function(start, _inlining_callers(binary, name, nearby, _STEP_NEARBY_BYTES))
    if _in_debug_strings(binary, name):
        if callers := " or ".join(_inlining_callers(binary, name, whole, _STEP_ANYWHERE_BYTES)):
            return f"{name} is inlined, so it has no code of its own. Probe {callers}, or mark it pg_noinline"
        return (
            f"{name} has no code of its own in this server: it is inlined, belongs to a library, or is no function. "
            "Probe its caller"
        )
    names = {_source_name(symbol).lower(): _source_name(symbol) for symbol in whole}
    if close := difflib.get_close_matches(name.lower(), names, 3, 0.85):
        return f"this server has no function {name}. Did you mean {' or '.join(names[match] for match in close)}?"
    if not binary.dwarf:
        return (
            f"{name} is missing from this server's symbols. Without debug information a static or inlined function "
            "cannot be found: install its debug symbols, or probe an exported caller"
        )
    return f"this server has no function {name}. `pgdrill top RUN` lists those that ran"


def _source_name(symbol: Symbol) -> str:
    return symbol.name.partition(".")[0]


def _inlining_callers(binary: Binary, name: str, among: Iterable[Symbol], step: int) -> list[str]:
    """Return the functions into which `name` was inlined, by checking their code every `step` bytes."""
    owners: dict[int, str] = {}
    for symbol in among:
        owners |= dict.fromkeys(range(symbol.start, symbol.start + symbol.size, step), _source_name(symbol))
    callers = (owners[address] for address, names in sorted(binary.inlined(owners).items()) if name in names)
    return [caller for caller in dict.fromkeys(callers) if caller != name][:_MAX_CALLERS]


def _in_debug_strings(binary: Binary, name: str) -> bool:
    if not binary.dwarf:
        return False
    with binary.dwarf.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(b"\0%s\0" % name.encode()) >= 0
