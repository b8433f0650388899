"""Read the text of `perf script`, whatever its version and fields.

Speed comes from repetition: a sample's callers are looked up as one string, and each distinct line is parsed once.
Any sample of another shape goes line by line through `_line`, which is the definition of the format.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from pgdrill.stacks.frames import Frame, parse_frame
from pgdrill.stacks.profile import NANOSECONDS, SAMPLES, UNKNOWN, Profile, Stack, check_depth
from pgdrill.stacks.reading import BadLines, choose_event, decode

Name = TypeVar("Name", bound=Hashable)

_CACHE_BYTES = 48 << 20
_HEADER_BYTES = 400  # its fields end well before this; a tracepoint's arguments may go on
_CLOCKS = ("cpu-clock", "task-clock")

# comm pid/tid [cpu] misc time-of-day time: period event: tail. Any field may be absent.
_TIMED = re.compile(rb"(.*?)(?<![^ ])\d++\.\d++:(?= |$) *+(?:(\d{1,20})(?: ++|$))?(?:(\S+):(?: |$))?")
_UNTIMED = re.compile(rb"(.*?)(?:(?<![^ ])(\S+):(?: |$)|$)")
_PERIOD = re.compile(rb"(?:^| )(?=[ \d]{10} *$) *(\d{1,20}) *$")  # without a time before it, only its width tells
_WHO = re.compile(
    rb"(.*?)(?:(?:^| +)(-?\d+)(?:/-?\d+)?)?(?:(?:^| +)\[-?\d+\])?"
    rb"(?:(?<=[\d\]]) +[KUHGgMESp]{1,3})?(?: +\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+)?"
)
_TIME = re.compile(rb"\.\d++: ")
_LEAF = re.compile(rb"(?:^| )(?=[ 0-9a-f]{16}(?: |$)) *[0-9a-f]+(?: (?![ 0-9a-f]{16} )|$)")
_SOURCE_LINE = re.compile(rb"  +(?:\S.*)?(?::\d+|:\?|\[[0-9a-f]+\])(?: \(discriminator \d+\))?(?: \(inlined\))?")
_SIDE_BAND = re.compile(rb"(?:^| )PERF_RECORD_(?:LOST lost (\d+))?")


class Source(NamedTuple):
    """What a header says, but for the time and the period."""

    comm: str
    pid: int | None
    event: str
    has_period: bool


class _Header(NamedTuple):
    source: Source
    weight: int
    tail: bytes


def is_perf_line(line: bytes) -> bool:
    """Whether a line could come from nothing but `perf script`."""
    line = line[:_HEADER_BYTES]
    if line.startswith(b"\t"):
        return bool(re.match(rb"\t[ 0-9a-f]{15}[0-9a-f](?: |$)|\t *[0-9a-f]+ .*\(.*\)", line))
    timed = _TIMED.match(line)
    return bool((timed and timed[3] and not line.startswith(b"[ ")) or (line[:1] == b" " and _LEAF.search(line[16:])))


class PerfScript(Generic[Name]):
    """Sums samples by source and call chain. `name` turns a frame into whatever the caller wants to keep of it."""

    def __init__(self, name: Callable[[Frame], Name]) -> None:
        self.lost = 0
        self._name = name
        self._bad = BadLines()
        self._cut_short = False
        self._files_printed = False
        self._samples: Counter[Source] = Counter()
        self._weights: dict[tuple[Source, int, Name], int] = defaultdict(int)
        self._chains: dict[tuple[Name, ...], int] = {}  # callers, leaf first, to the number that stands for them
        self._known_callers: dict[bytes, int] = {}
        self._known_lines: dict[bytes, Name] = {}
        self._known_headers: dict[tuple[bytes, bytes], tuple[Source, int]] = {}
        self._known_who: dict[bytes, tuple[str, int | None]] = {}
        self._cached_bytes = 0
        self._header: _Header | None = None
        self._frames: list[Name] = []

    def read(self, blocks: Iterable[bytes]) -> None:
        for block in blocks:
            if not block.endswith(b"\n"):
                self._unfinished_line(block)
                continue
            first, *records = block.split(b"\n\n")
            if records:
                self._record(first)
                last = records.pop()
                self._records(records)
            else:
                last = first
            for line in last.split(b"\n")[:-1]:
                self._line(line)
            if self._cached_bytes > _CACHE_BYTES:
                for cache in (self._known_callers, self._known_lines, self._known_headers, self._known_who):
                    cache.clear()
                self._cached_bytes = 0
        self._end_sample()

    def select(self, wanted: str | None) -> tuple[str, list[str]]:
        """The event to use, and what was left out."""
        event, others = choose_event(list(dict.fromkeys(source.event for source in self._samples)), wanted)
        cut = ["It is cut short, so its last sample is left out."] if self._cut_short else []
        lost = [f"perf lost {self.lost:,} samples; record with a larger buffer (-m 64M)."] if self.lost else []
        return event, [*others, *self._bad.problems(), *cut, *lost]

    def stacks(self, event: str | None = None) -> Iterator[tuple[Source, tuple[Name, ...], int]]:
        """Each source, call chain (root first) and weight."""
        callers = [chain[::-1] for chain in self._chains]
        for (source, number, leaf), weight in self._weights.items():
            if event in (None, source.event):
                yield source, (*callers[number], leaf), weight

    def samples(self, event: str | None = None) -> int:
        return sum(count for source, count in self._samples.items() if event in (None, source.event))

    def profile(self, wanted: str | None, spell: Callable[[tuple[Name, ...]], Stack]) -> Profile:
        event, problems = self.select(wanted)
        sources = [source for source in self._samples if source.event == event]
        labelled = any(source.comm for source in sources)
        stacks: dict[Stack, float] = defaultdict(int)
        for source, chain, weight in self.stacks(event):
            stacks[(source.comm or UNKNOWN, *spell(chain)) if labelled else spell(chain)] += weight
        if not any(source.has_period for source in sources):
            unit = SAMPLES
        else:
            unit = NANOSECONDS if event.startswith(_CLOCKS) else event or "events"
        return Profile(dict(stacks), unit, self.samples(event), labelled, kernel_inferred=True, problems=problems)

    def _records(self, records: list[bytes]) -> None:
        headers, lines, callers = self._known_headers, self._known_lines, self._known_callers
        weights, samples, find_time = self._weights, self._samples, _TIME.search
        for record in records:
            try:
                header, leaf, rest = record.split(b"\n", 2)
                time = find_time(header)
                key = header[: time.start()].rstrip(b"0123456789"), header[time.end() :]  # type: ignore[union-attr]
                source, weight = headers.get(key) or self._learn_header(key, header)
                number = callers.get(rest)
                if number is None:
                    number = self._learn_callers(rest)
                weights[source, number, lines.get(leaf) or self._frame(leaf)] += weight
                samples[source] += 1
            except (ValueError, AttributeError):  # too few lines, no time, or a line that is no frame
                self._record(record)

    def _learn_header(self, key: tuple[bytes, bytes], line: bytes) -> tuple[Source, int]:
        header = None if line.startswith((b"#", b"\t")) or b"PERF_RECORD_" in line else self._parse_header(line)
        if header is None:
            raise ValueError
        self._known_headers[key] = header.source, header.weight
        self._cached_bytes += len(line) + 300
        return header.source, header.weight

    def _learn_callers(self, text: bytes) -> int:
        lines = text.split(b"\n")
        check_depth(len(lines) // 2)  # every other line may be a source line
        chain = tuple(map(self._known_lines.get, lines))
        if None in chain:
            chain = tuple(
                known or self._frame(line)
                for known, line in zip(chain, lines, strict=True)
                if known or not _is_source_line(line)
            )
        check_depth(len(chain) + 1)
        number = self._known_callers[text] = self._chains.setdefault(chain, len(self._chains))  # type: ignore[arg-type]
        self._cached_bytes += len(text) + 100
        return number

    def _frame(self, line: bytes) -> Name:
        frame = parse_frame(decode(line)) if line.startswith(b"\t") else None
        if frame is None:
            raise ValueError
        self._files_printed = self._files_printed or bool(frame.file)
        name = self._known_lines[line] = self._name(frame)
        self._cached_bytes += len(line) + 200
        return name

    def _record(self, record: bytes) -> None:
        for line in record.split(b"\n"):
            self._line(line)
        self._end_sample()

    def _line(self, line: bytes) -> None:
        if (known := self._known_lines.get(line)) is not None:
            self._add_frame(known)
        elif not line.strip():
            self._end_sample()
        elif line.startswith(b"\t"):
            self._frame_line(line)
        elif line.startswith(b"#") and not is_perf_line(line):
            pass
        elif side_band := _SIDE_BAND.search(line, 0, _HEADER_BYTES):
            self._end_sample()
            self.lost += int(side_band[1] or 0)
        elif header := self._parse_header(line):
            self._end_sample()
            self._header = header
        elif _is_source_line(line) and (self._header or self._frames):
            pass
        elif line.startswith(b" ") and self._header:
            self._frame_line(b"\t" + line)  # a mailer or an editor turned its tab into spaces
        else:
            self._bad.add(decode(line))

    def _frame_line(self, line: bytes) -> None:
        try:
            self._add_frame(self._frame(line))
        except ValueError:
            self._bad.add(decode(line))

    def _add_frame(self, name: Name) -> None:
        self._frames.append(name)
        check_depth(len(self._frames))

    def _unfinished_line(self, line: bytes) -> None:
        """A last line without its line end is whole if it ends as the others do."""
        is_frame = line.startswith(b"\t")
        if _is_source_line(line) or line.rstrip().endswith(b")") or (is_frame and not self._files_printed):
            self._line(line)
        elif line.strip() or is_frame:
            self._cut_short = True
            if is_frame or (self._frames and line.startswith(b" ")):
                self._header, self._frames = None, []

    def _end_sample(self) -> None:
        header, frames = self._header, self._frames
        self._header, self._frames = None, []
        if header is None:
            if not frames:
                return
            if any(source.comm or source.event for source in self._samples):
                for _ in frames:
                    self._bad.add("a frame of a sample whose first line is missing")
                return
            header = _Header(Source("", None, "", False), 1, b"")
        elif self._samples and next(iter(self._samples)) == Source("", None, "", False):
            self._drop_headless()
        leaf, *callers = frames or [self._leaf(header.tail)]
        self._weights[header.source, self._chains.setdefault(tuple(callers), len(self._chains)), leaf] += header.weight
        self._samples[header.source] += 1

    def _drop_headless(self) -> None:
        """Frames before the first header are the end of a sample whose start was cut off."""
        self._bad.add("a frame of a sample whose first line is missing")
        self._samples.clear()
        self._weights.clear()

    def _leaf(self, tail: bytes) -> Name:
        """A sample without a call chain has its one frame at the end of the header."""
        found = _LEAF.search(tail)
        line = b"\t" + (tail[found.start() :] if found else tail if tail.rstrip().endswith(b")") else b"")
        try:
            return self._known_lines.get(line) or self._frame(line)
        except ValueError:
            return self._name(Frame(0, "", None, ""))

    def _parse_header(self, line: bytes) -> _Header | None:
        start = line[:_HEADER_BYTES]
        if timed := _TIMED.match(start):
            who, period, event = timed.groups()
            tail = line[timed.end() :]
            if period and not event and timed.end(2) - line.index(b":", timed.end(1)) > 16:
                period, tail = None, line[timed.start(2) :].rjust(len(tail) + 17)  # an address of digits alone
        elif start.startswith(b" " * 8) and self._header and parse_frame(decode(start)) and self._frames_expected():
            return None
        else:
            leaf = _LEAF.search(start, 16) if start.startswith(b" ") else None
            untimed = _UNTIMED.match(start, 0, leaf.start() if leaf else len(start))
            assert untimed
            who, event = untimed.groups()
            tail = line[untimed.end() :]
            period = None
            if wide := _PERIOD.search(who.rstrip()):
                who, period = who[: wide.start()], wide[1]
            # perf ends every field with a space, and a command's name has 15 bytes at most.
            if not (leaf or line.endswith(b" ") or (event and who.rstrip()[-1:] in b"0123456789]")):
                return None
            if len(self._who(who)[0]) > 16 or _is_source_line(line):
                return None
        source = Source(*self._who(who), decode(event or b""), period is not None)
        return _Header(source, int(period or 1), tail)

    def _frames_expected(self) -> bool:
        return self._header is not None and not _LEAF.search(self._header.tail)

    def _who(self, text: bytes) -> tuple[str, int | None]:
        if text not in self._known_who:
            found = _WHO.fullmatch(text.strip())
            assert found
            comm = decode(found[1]).replace(" ", "_").replace(";", ":")
            self._known_who[text] = comm, int(found[2]) if found[2] else None
            self._cached_bytes += len(text) + 200
        return self._known_who[text]


def _is_source_line(line: bytes) -> bool:
    return len(line) < 5000 and line.startswith(b"  ") and bool(_SOURCE_LINE.fullmatch(b"  " + line.strip()))


def read_perf_text(blocks: Iterable[bytes], event: str | None = None) -> Profile:
    script = PerfScript(Frame.name)
    script.read(blocks)
    return script.profile(event, lambda chain: chain)
