"""Name the addresses in bpftrace's user stacks.

bpftrace cannot name the functions of a backend that has exited. Every backend is a fork of the postmaster, so the
postmaster's memory map names their addresses instead.
"""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from pgdrill.errors import Unavailable
from pgdrill.profiles.profile import UNKNOWN, Stack
from pgdrill.profiles.symbols.symbolizer import Symbolizer
from pgdrill.system.paths import root_of

# These spare bpftrace the work of naming addresses, in each version's way.
NO_USER_SYMBOLS_ENV = {
    "BPFTRACE_NO_USER_SYMBOLS": "1",
    "BPFTRACE_CACHE_USER_SYMBOLS": "1",
    "BPFTRACE_SHOW_DEBUG_INFO": "0",
}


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
        """Return each text's stack, root first. One taken `on_return` from a function starts just after the call."""
        chains = {text: [frame_address(line, self._code) for line in frame_lines(text)] for text in set(texts)}
        for chain in chains.values():
            if on_return and chain:
                chain[0] -= 1  # into the call instruction
        return dict(zip(chains, self._symbolizer.stacks(chains.values()), strict=True))

    def callers(self, texts: Iterable[str]) -> dict[str, str]:
        """Return the function that made the call which each stack's outermost address returns from."""
        lines = {text: frame_lines(text) for text in texts}
        calls = {text: frame_address(lines[text][-1], self._code) - 1 if lines[text] else 0 for text in lines}
        names = self._symbolizer.names(calls.values())
        return {text: names[address][-1] for text, address in calls.items()}


def without_unknown_roots(stack: Stack) -> Stack:
    """Where the frame pointers end, the walk goes on through whatever the register held. Drop those frames."""
    return tuple(itertools.dropwhile(lambda frame: frame == UNKNOWN, stack)) or (UNKNOWN,)


def frame_address(line: str, code: list[range]) -> int:
    """Return the address, or 0 if it is not in code. Some versions run it together with the name: `7f9c0f51epoll`."""
    digits = re.match("(?:0x)?([0-9a-f]*)", line)
    assert digits
    prefixes = (int(digits[1][:length], 16) for length in range(len(digits[1]), 0, -1))
    return next((value for value in prefixes if any(value in span for span in code)), 0)


def frame_lines(text: str) -> list[str]:
    """bpftrace 0.23 escapes the white space in a map's keys twice."""
    return [line.strip() for line in re.split(r"\n|\\[nt]", text) if line.strip()]
