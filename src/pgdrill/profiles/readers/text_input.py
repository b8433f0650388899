"""What the text readers share: blocks of whole lines, a count of bad lines, and the choice among events."""

import codecs
import itertools
from collections.abc import Iterable, Iterator, Sequence

from pgdrill.profiles.profile import MAX_LINE_BYTES, BadProfile


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def from_utf16(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Convert UTF-16 that starts with a byte order mark, as PowerShell writes it, to UTF-8."""
    return (text.encode() for text in codecs.iterdecode(chunks, "utf-16", errors="replace"))


def whole_file(chunks: Iterable[bytes], max_bytes: int, what: str) -> bytes:
    """Join the chunks, for a format that cannot be read in pieces."""
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > max_bytes:
            raise BadProfile(f"is larger than the limit of {max_bytes >> 20} MiB for {what}")
    return bytes(content)


def read_ahead(blocks: Iterator[bytes], size: int) -> Iterator[bytes]:
    """Return the same blocks, of which at least `size` bytes have been read already."""
    head = []
    while size > 0 and (block := next(blocks, None)) is not None:
        head.append(block)
        size -= len(block)
    return itertools.chain(head, blocks)


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield blocks of lines that end in a line feed, also for CR or CRLF input. Only the last block can lack one."""
    rest = b""
    line_feeds = False
    for chunk in chunks:
        line_feeds = line_feeds or b"\n" in chunk
        if not line_feeds:
            chunk = chunk.replace(b"\r", b"\n")
        first, end = chunk.find(b"\n"), chunk.rfind(b"\n") + 1
        if len(rest) + (first if end else len(chunk)) > MAX_LINE_BYTES:
            raise BadProfile(f"has a line longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        if end:
            block, rest = b"".join((rest, memoryview(chunk)[:end])), chunk[end:]
            yield block.replace(b"\r\n", b"\n") if b"\r" in block else block
        else:
            rest += chunk
    if rest:
        yield rest


class BadLines:
    def __init__(self) -> None:
        self.count = 0
        self._first = ""

    def add(self, line: str, times: int = 1) -> None:
        self.count += times
        self._first = self._first or line.strip()[:60]

    def add_all(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.add(line)

    def problems(self, good: float) -> list[str]:
        """Describe the bad lines, or refuse the input if they outnumber the `good` ones."""
        if self.count > good:
            problem = f"has {self.count:,} lines that cannot be read, which is most of them"
            raise BadProfile(f"{problem}. The first: {self._first}")
        if self.count == 0:
            return []
        if self.count == 1:
            return [f"1 line could not be read and is left out: {self._first}"]
        return [f"{self.count:,} lines could not be read and are left out. The first: {self._first}"]


def choose_event(events: Sequence[str], requested: str | None, kind: str = "event") -> tuple[str, list[str]]:
    """Return the event to read, and a sentence naming the others. `cycles` finds `cycles:u`; `us` finds `@us`."""
    if not events:
        raise BadProfile("holds no samples")
    matches = [name for name in events if requested in (None, name)]
    matches += [name for name in events if requested in (name.partition(":")[0], name.removeprefix("@"))]
    if not matches:
        raise BadProfile(f"has no {kind} {requested}; it has: {', '.join(events) or 'no named events'}")
    others = [name for name in events if name != matches[0]]
    if not others or requested == matches[0]:
        return matches[0], []
    return matches[0], [f"Only {kind} {matches[0]} is read. --event picks one of the others: {', '.join(others)}"]
