"""Read the text of `perf script`, whatever its version and fields.

Speed comes from repetition: a sample's callers are recognized as one string, and each distinct line is parsed once.
Any sample of another shape goes line by line through `_line`, which is the definition of the format.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar, cast

from pgdrill.profiles.frames import Frame, as_label, parse_frame
from pgdrill.profiles.profile import NANOSECONDS, SAMPLES, UNKNOWN, Profile, Stack, check_depth, check_size
from pgdrill.profiles.readers.text_input import BadLines, choose_event, decode

Name = TypeVar("Name", bound=Hashable)

_CACHE_BYTES = 48 << 20
_HEADER_BYTES = 400  # a header's fields end well before this, though a tracepoint's arguments may go on
_CLOCKS = ("cpu-clock", "task-clock")

# comm pid/tid [cpu] misc time-of-day time: period event: tail. Any field may be absent.
_TIMED = re.compile(rb"(.*?)(?<![^ ])\d++\.\d++:(?= |$) *+(?:(\d{1,20})(?: ++|$))?(?:(\S+):(?: |$))?")
_UNTIMED = re.compile(rb"(.*?)(?:(?<![^ ])(\S+):(?: |$)|$)")
_PERIOD = re.compile(rb"(?:^| )(?=[ \d]{10} *$) *(\d{1,20}) *$")  # without a time before it, only its width tells
_PROCESS = re.compile(
    rb"(.*?)(?:(?:^| +)(-?\d+)(?:/-?\d+)?)?(?:(?:^| +)\[-?\d+\])?"
    rb"(?:(?<=[\d\]]) +[KUHGgMESp]{1,3})?(?: +\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+)?"
)
# No possessive group here: before Python 3.11.5, one with a lookahead inside fails to match.
_SAMPLE_START = re.compile(
    rb"([^\n.]*+(?:\.(?!\d{6,9}: )[^\n.]*+)*)\.\d{6,9}: ++(\d{1,20} )?([^\n]*+)\n(\t[^\n]*+)\n(\t[^\n]{0,16}+|  )"
)
_NO_GUESS = (b"\n", 0)
_HEX_FIELD = re.compile(rb"(?<! ) ++[0-9a-f]{1,16}(?= |$)")
_TRACEPOINT = re.compile(r"\w+:(?![ukhIGHpPSDWeb]+$)\w+")
_ANNOTATION = re.compile(rb"\|\d+ | +(?:ilen|insn): ")  # the fields srccode and insn
_SOURCE_LINE = re.compile(rb"  +(?:\S.*)?(?::\d+|:\?|\[[0-9a-f]+\])(?: \(discriminator \d+\))?(?: \(inlined\))?")
_BARE_FRAME = re.compile(rb"\s*[0-9a-f]{1,16} +\S.*")
_KIND_OF_CORE = re.compile(r"(?:cpu_(?:core|atom|lowpower)|armv[89]_\w+|apple_\w+_pmu)/([^/]+)/(\w*)")
_SIDE_BAND = re.compile(rb"(?:^| )PERF_RECORD_(?:LOST lost (\d+))?")


class Source(NamedTuple):
    """The fields of a sample's header, except for the time and the period."""

    comm: str
    pid: int | None
    event: str
    has_period: bool


_HEADLESS = Source("", None, "", False)


@dataclass(slots=True)
class _Tally(Generic[Name]):
    samples: int = 0
    weights: dict[tuple[int, Name], int] = field(default_factory=lambda: defaultdict(int))  # by _chains number and leaf


class _Header(NamedTuple):
    source: Source
    weight: int
    leaf: bytes  # a sample without a call chain has its one frame at the end of the header


def is_perf_line(line: bytes) -> bool:
    """Tell whether a line can only have come from `perf script`."""
    line = line[:_HEADER_BYTES]
    if line.startswith(b"\t"):
        return bool(re.match(rb"\t[ 0-9a-f]{15}[0-9a-f](?: |$)|\t *[0-9a-f]+ .*\(.*\)", line))
    timed = _TIMED.match(line)
    pasted = re.fullmatch(rb"(?: |\xc2\xa0)*[0-9a-f]{4,16} \S.* \([/\[].*\) *", line)
    return bool((timed and timed[3]) or pasted) or _leaf_start(line) is not None


def _without_core_kind(event: str) -> str:
    """Return an event's common name. A hybrid CPU has the event under another name for each kind of core."""
    match = _KIND_OF_CORE.fullmatch(event)
    return ":".join(filter(None, match.groups())) if match else event


def _leaf_start(line: bytes) -> int | None:
    """Find a header's frame by its address, the only field of 16 columns. A data address may come before it."""
    starts = [field.start() for field in _HEX_FIELD.finditer(line, 0, 4096) if len(field[0]) > 16]
    return starts[-1] if starts else None


class PerfScript(Generic[Name]):
    """Sums samples by source and call chain. `name` turns a frame into whatever the caller wants to keep of it."""

    def __init__(self, name: Callable[[Frame], Name], by_pid: bool = False) -> None:
        self.lost = 0
        self._name = name
        self._by_pid = by_pid
        self._bad = BadLines()
        self._cut_short = False
        self._headless = 0
        self._files_printed = False
        self._tallies: dict[Source, _Tally[Name]] = defaultdict(_Tally)
        self._chains: dict[tuple[Name, ...], int] = {}  # callers, leaf first, to the number that stands for them
        self._known_callers: dict[bytes, tuple[bytes, int]] = {}
        self._guesses: dict[tuple[bytes, int], tuple[bytes, int]] = {}  # known callers, by first address and length
        self._known_lines: dict[bytes, Name] = {}
        self._known_headers: dict[tuple[bytes, bytes], _Tally[Name]] = {}
        self._known_processes: dict[bytes, tuple[str, int | None]] = {}
        self._cached_bytes = 0
        self._header: _Header | None = None
        self._frames: list[Name] = []

    def read(self, blocks: Iterable[bytes]) -> None:
        for block in blocks:
            if not block.endswith(b"\n"):
                self._unfinished_line(block)
                continue
            start, end = block.find(b"\n\n") + 2, block.rfind(b"\n\n") + 2
            if start < 2:
                self._lines(block)
            else:  # the samples at a block's edges go on in other blocks
                self._lines(block[:start])
                self._whole_samples(block, start, end)
                self._lines(block[end:])
            check_size(sum(len(tally.weights) for tally in self._tallies.values()))
            if self._cached_bytes > _CACHE_BYTES:
                caches = self._known_callers, self._known_lines, self._known_headers, self._known_processes
                for cache in (*caches, self._guesses):
                    cache.clear()
                self._cached_bytes = 0
        self._end_sample()
        if _HEADLESS in self._tallies and len(self._tallies) > 1:  # Beside whole samples, these are damaged remnants.
            self._headless = self._tallies.pop(_HEADLESS).samples

    def select(self, requested: str | None) -> tuple[str, list[str]]:
        """Return the event to use, and sentences about what was left out."""
        printed = (source.event for source in self._sources())
        events = dict.fromkeys(name if name == requested else _without_core_kind(name) for name in printed)
        event, others = choose_event(list(events), requested)
        lines = self.samples() * (2 + sum(map(len, self._chains)) / len(self._chains))
        cut = ["It is cut short, so its last sample is left out."] if self._cut_short else []
        lost = [f"perf lost {self.lost:,} samples; record with a larger buffer (-m 64M)."] if self.lost else []
        headless = [f"Samples that lack their first line are left out: {self._headless:,}."] if self._headless else []
        return event, [*others, *self._bad.problems(lines), *headless, *cut, *lost]

    def stacks(self) -> Iterator[tuple[Source, tuple[Name, ...], int]]:
        """Yield each source, call chain (root first) and weight."""
        callers = [chain[::-1] for chain in self._chains]
        for source in self._sources():
            for (number, leaf), weight in self._tallies[source].weights.items():
                yield source, (*callers[number], leaf), weight

    def samples(self, event: str | None = None) -> int:
        return sum(self._tallies[source].samples for source in self._sources(event))

    def _sources(self, event: str | None = None) -> list[Source]:
        return [
            source
            for source, tally in self._tallies.items()
            if tally.samples and event in (None, source.event, _without_core_kind(source.event))
        ]

    def profile(self, requested: str | None, to_stack: Callable[[tuple[Name, ...]], Stack]) -> Profile:
        event, problems = self.select(requested)
        sources = self._sources(event)
        labelled = any(source.comm for source in sources)
        merged: dict[tuple[str, tuple[int, Name]], int] = defaultdict(int)
        for source in sources:
            for key, weight in self._tallies[source].weights.items():
                merged[source.comm, key] += weight
        callers = [chain[::-1] for chain in self._chains]
        stacks: dict[Stack, float] = defaultdict(int)
        for (comm, (number, leaf)), weight in merged.items():
            stack = to_stack((*callers[number], leaf))
            stacks[(comm or UNKNOWN, *stack) if labelled else stack] += weight
        if not any(source.has_period for source in sources):
            unit = event if _TRACEPOINT.fullmatch(event) else SAMPLES
        else:
            unit = NANOSECONDS if event.startswith(_CLOCKS) else event or "events"
        return Profile(dict(stacks), unit, self.samples(event), labelled, kernel_inferred=True, problems=problems)

    def _whole_samples(self, block: bytes, at: int, stop: int) -> None:
        headers, lines, guesses = self._known_headers, self._known_lines, self._guesses
        match_start, find, rfind = _SAMPLE_START.match, block.find, block.rfind
        while at < stop:
            end = -1
            try:
                if not (match := match_start(block, at)):
                    raise ValueError
                process, period, event, leaf, caller = match.groups()
                rest = match.start(5)
                # Searching for one byte is many times faster than for two, and the next header has a colon.
                end = rfind(b"\n\n", rest, find(b":", rest, stop))
                if end < 0 or end == stop - 2:
                    end = find(b"\n\n", rest)
                text, number = guesses.get((caller, end - rest), _NO_GUESS)
                if not block.startswith(text, rest):
                    _, number = guesses[caller, end - rest] = self._callers(block[rest:end])
                key = process.rstrip(b"0123456789"), event
                tally = headers.get(key) or self._learn_header(key, block[at : match.end(3)])
                tally.weights[number, lines.get(leaf) or self._frame(leaf)] += int(period or 1)
                tally.samples += 1
            except ValueError:  # too few lines, no time, or a line that is no frame
                end = max(end, find(b"\n\n", at - 1))
                self._lines(block[at : end + 2])
            at = end + 2

    def _learn_header(self, key: tuple[bytes, bytes], line: bytes) -> _Tally[Name]:
        header = None if line.startswith((b"#", b"\t")) or b"PERF_RECORD_" in line else self._parse_header(line)
        if header is None:
            raise ValueError
        self._cached_bytes += len(line) + 300
        return self._known_headers.setdefault(key, self._tallies[header.source])

    def _callers(self, text: bytes) -> tuple[bytes, int]:
        if cached := self._known_callers.get(text):
            return cached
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
        self._cached_bytes += len(text) + 400
        number = self._chains.setdefault(cast(tuple[Name, ...], chain), len(self._chains))
        return self._known_callers.setdefault(text, (text, number))

    def _frame(self, line: bytes) -> Name:
        frame = parse_frame(decode(line)) if line.startswith(b"\t") else None
        if frame is None:
            raise ValueError
        self._files_printed = self._files_printed or bool(frame.file)
        name = self._known_lines[line] = self._name(frame)
        self._cached_bytes += len(line) + 200
        return name

    def _lines(self, text: bytes) -> None:
        for line in text.split(b"\n")[:-1]:
            self._line(line)

    def _line(self, line: bytes) -> None:
        if (known := self._known_lines.get(line)) is not None:
            self._add_frame(known)
        elif not line.strip():
            self._end_sample()
        elif line.startswith(b"\t"):
            self._frame_line(line)
        elif (line.startswith(b"#") and not is_perf_line(line)) or _ANNOTATION.match(line):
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
        elif b"\xc2\xa0" in line:  # a web page's spaces
            self._line(line.replace(b"\xc2\xa0", b" "))
        elif self._header and _BARE_FRAME.fullmatch(line):
            self._frame_line(b"\t" + line)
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
        """Handle a last line that has no line end. It counts as whole if it ends as the other lines do."""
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
            header = _Header(_HEADLESS, 1, b"")
        leaf, *callers = frames or [self._leaf(header.leaf)]
        tally = self._tallies[header.source]
        tally.weights[self._chains.setdefault(tuple(callers), len(self._chains)), leaf] += header.weight
        tally.samples += 1

    def _leaf(self, text: bytes) -> Name:
        try:
            return self._known_lines.get(b"\t" + text) or self._frame(b"\t" + text)
        except ValueError:
            return self._name(Frame(0, "", None, ""))

    def _parse_header(self, line: bytes) -> _Header | None:
        at = _leaf_start(line)
        fields, leaf = line[:at][:_HEADER_BYTES], line[at:] if at is not None else b""
        if timed := _TIMED.match(fields):
            process, period, event = timed.groups()
            if not leaf and line.endswith(b")"):
                leaf = line[timed.end() :]
        else:
            untimed = _UNTIMED.match(fields)
            assert untimed
            process, event = untimed.groups()
            period = None
            if wide := _PERIOD.search(process.rstrip()):
                process, period = process[: wide.start()], wide[1]
            # perf ends every field with a space, and a command's name has 15 bytes at most.
            if not (leaf or line.endswith(b" ") or (event and re.search(rb"[\d\]] *$", process))):
                return None
            if len(self._parse_process(process)[0]) > 16 or _is_source_line(line):
                return None
            if line.startswith(b" ") and self._header and not self._header.leaf:
                return None  # a frame
        source = Source(*self._parse_process(process), decode(event or b""), period is not None)
        return _Header(source, int(period or 1), leaf)

    def _parse_process(self, text: bytes) -> tuple[str, int | None]:
        if text not in self._known_processes:
            match = _PROCESS.fullmatch(text.strip())
            assert match
            comm = as_label(decode(match[1]))
            self._known_processes[text] = comm, int(match[2]) if match[2] and self._by_pid else None
            self._cached_bytes += len(text) + 200
        return self._known_processes[text]


def _is_source_line(line: bytes) -> bool:
    return len(line) < 5000 and line.startswith(b"  ") and bool(_SOURCE_LINE.fullmatch(b"  " + line.strip()))


def read_perf_text(blocks: Iterable[bytes], event: str | None = None) -> Profile:
    script = PerfScript(Frame.name)
    script.read(blocks)
    return script.profile(event, lambda chain: chain)
