"""Name the raw addresses of a process, given its memory map."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pgdrill.profiles.frames import file_name, function_name
from pgdrill.profiles.profile import UNKNOWN, Stack
from pgdrill.profiles.symbols.binaries import open_binary

_DELETED = " (deleted)"


class _Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


class Symbolizer:
    """`maps` is the text of /proc/PID/maps. For a process in a container, `root` is /proc/PID/root."""

    def __init__(self, maps: str, root: Path = Path("/")) -> None:
        self._root = root
        self._mappings = []
        for line in maps.splitlines():
            fields = line.split(maxsplit=5)
            if len(fields) == 6 and "x" in fields[1]:
                start, end = (int(address, 16) for address in fields[0].split("-"))
                self._mappings.append(_Mapping(start, end, int(fields[2], 16), fields[5]))
        self._mappings.sort()

    def stacks(self, chains: Iterable[Sequence[int]]) -> list[Stack]:
        """Name call chains, each leaf first as the kernel gives them. The stacks are root first, inlines included."""
        # A return address may lie in the next inlined function, or the next function: the call is just before it.
        calls = [[*chain[:1], *(address - 1 for address in chain[1:])] for chain in chains]
        names = self.names(address for chain in calls for address in chain)
        return [tuple(name for address in reversed(chain) for name in names[address]) for chain in calls]

    def names(self, addresses: Iterable[int]) -> dict[int, Stack]:
        """Return the function at each address exactly as given, followed by the functions inlined there."""
        names: dict[int, Stack] = {}
        offsets: dict[str, dict[int, int]] = defaultdict(dict)
        for address in set(addresses):
            index = bisect.bisect_right(self._mappings, address, key=lambda mapping: mapping.start) - 1
            if index < 0 or address >= self._mappings[index].end:
                names[address] = (UNKNOWN,)
                continue
            start, _, offset, path = self._mappings[index]
            names[address] = (file_name(path.removesuffix(_DELETED)),)
            if path.startswith("/") and not path.endswith(_DELETED):  # a deleted file's path may lead to another
                offsets[path][address] = address - start + offset
        for path, in_file in offsets.items():
            binary = open_binary(path, self._root)
            linked = {raw: binary.address_of(offset) for raw, offset in in_file.items()}
            inlined = binary.inlined(address for address in linked.values() if address is not None)
            for raw, linked_address in linked.items():
                if linked_address is not None and (symbol := binary.symbol_at(linked_address)):
                    names[raw] = (function_name(symbol.name), *inlined[linked_address])
        return names
