"""Name the addresses in bpftrace's user stacks.

bpftrace cannot name the functions of a backend that has exited. Every backend is a fork of the postmaster, so the
postmaster's memory map names their addresses instead.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from pgdrill.errors import Unavailable
from pgdrill.profiles.profile import Stack
from pgdrill.profiles.symbols.symbolizer import Symbolizer
from pgdrill.system.paths import root_of

UNNAMED = {"BPFTRACE_NO_USER_SYMBOLS": "1", "BPFTRACE_CACHE_USER_SYMBOLS": "1", "BPFTRACE_SHOW_DEBUG_INFO": "0"}
"""Spares bpftrace the work, in each version's way."""


class UserStacks:
    def __init__(self, postmaster: int) -> None:
        try:
            memory_map = Path(f"/proc/{postmaster}/maps").read_text(errors="surrogateescape")
        except OSError as error:
            raise Unavailable(f"cannot read the postmaster's memory map: {error.strerror}") from error
        self._symbolizer = Symbolizer(memory_map, root_of(postmaster))
        spans = re.findall(r"^([0-9a-f]+)-([0-9a-f]+) ..x", memory_map, re.MULTILINE)
        self._code = [range(int(start, 16), int(end, 16)) for start, end in spans]

    def named(self, texts: Iterable[str], *, on_return: bool = False) -> dict[str, Stack]:
        """Root first. A stack that was taken `on_return` from a function starts just after the call."""
        chains = {text: [address(line, self._code) for line in frame_lines(text)] for text in set(texts)}
        calls = ([at - (on_return and not level) for level, at in enumerate(chain)] for chain in chains.values())
        return dict(zip(chains, self._symbolizer.stacks(calls), strict=True))


def address(line: str, code: list[range]) -> int:
    """A frame's address, or 0 if it is not in code. Some versions run it together with the name: `7f9c0f51epoll`."""
    digits = re.match("(?:0x)?([0-9a-f]*)", line)
    assert digits
    readings = (int(digits[1][:length], 16) for length in range(len(digits[1]), 0, -1))
    return next((value for value in readings if any(value in span for span in code)), 0)


def frame_lines(text: str) -> list[str]:
    """bpftrace 0.23 escapes the white space in a map's keys twice."""
    return [line.strip() for line in re.split(r"\n|\\[nt]", text) if line.strip()]
