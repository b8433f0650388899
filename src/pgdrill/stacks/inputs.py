"""Open a profile in any format, gzipped or not, and tell the format by its contents."""

import codecs
import contextlib
import gzip
import io
import itertools
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from pgdrill.stacks.bpftrace_maps import is_bpftrace_line, read_bpftrace
from pgdrill.stacks.folded import read_folded, split_line
from pgdrill.stacks.perf_text import is_perf_line, read_perf_text
from pgdrill.stacks.profile import BadProfile, Profile
from pgdrill.stacks.reading import decode, whole_lines

_CHUNK_BYTES = 1 << 19  # small enough to stay in the processor's cache
_PERF_MAGIC = (b"PERFILE2", b"2ELIFREP")
_FORMATS = "perf.data, `perf script` text, folded stacks or bpftrace stack output"


def read_profile(source: str | Path, event: str | None = None) -> Profile:
    """Read a file, or standard input for "-"."""
    name = "standard input" if source == "-" else str(source)
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if source == "-" else Path(source).open("rb") as file:
            assert isinstance(file, io.BufferedReader)
            profile = _read(file, None if source == "-" else Path(source), event)
        if not profile.total:
            raise BadProfile("holds no samples")
    except BadProfile as error:
        raise BadProfile(f"{name} {error}") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise BadProfile(f"{name} is a damaged gzip file: {error}") from None
    profile.name = name
    return profile


def _read(file: io.BufferedReader, path: Path | None, event: str | None) -> Profile:
    problems: list[str] = []
    zipped = file.peek(2).startswith(b"\x1f\x8b")
    chunks = _unzipped(file, problems) if zipped else iter(lambda: file.read(_CHUNK_BYTES), b"")
    first = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    chunks = itertools.chain([first], chunks)
    if first.startswith(_PERF_MAGIC):
        in_place = path if path and path.is_file() and not zipped else None
        profile = _read_recording(in_place, chunks, event)
    elif first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadProfile("is UTF-16 text: convert it with `iconv -f UTF-16 -t UTF-8`")
    elif not first.strip():
        raise BadProfile("is cut short before its first line" if problems else "is empty")
    else:
        profile = _read_text(whole_lines(chunks), event)
    profile.problems += problems
    return profile


def _unzipped(file: io.BufferedReader, problems: list[str]) -> Iterator[bytes]:
    data = bytearray()
    try:
        with gzip.GzipFile(fileobj=file) as unzipped:
            while piece := unzipped.read1(_CHUNK_BYTES):  # `read` would lose what it had when the file ends early
                data += piece
                if len(data) >= _CHUNK_BYTES:
                    yield bytes(data)
                    data.clear()
    except EOFError:
        problems.append("The gzip file is cut short; this is what came before the cut.")
        del data[data.rfind(b"\n") + 2 :]  # one byte of the last line shows the reader that it is unfinished
    yield bytes(data)


def _read_recording(path: Path | None, chunks: Iterable[bytes], event: str | None) -> Profile:
    from pgdrill.stacks.perf_data import read_perf_data
    from pgdrill.system.scratch import scratch_folder

    if path:
        return read_perf_data(path, event)
    with scratch_folder() as folder:
        with (folder / "perf.data").open("wb") as copy:
            copy.writelines(chunks)
        return read_perf_data(folder / "perf.data", event)


def _read_text(blocks: Iterator[bytes], event: str | None) -> Profile:
    seen: list[bytes] = []
    lines: list[bytes] = []
    for block in blocks:
        seen.append(block)
        lines += [line for line in block.split(b"\n") if line.strip() and not line.startswith(b"#")]
        if len(lines) >= 200 or len(seen) >= 16:
            break
    del lines[2000:]
    blocks = itertools.chain(seen, blocks)
    folded = [parts[0] for line in lines if (parts := split_line(decode(line)))]
    nested = sum(";" in stack for stack in folded)
    if nested * 2 <= len(lines):
        if any(map(is_bpftrace_line, lines)):
            return read_bpftrace(blocks, event)
        if any(map(is_perf_line, lines)):
            return read_perf_text(blocks, event)
    if not lines:
        raise BadProfile("holds no samples")
    # Prose has lines that end in a number too, so stacks of one frame need every line to be a word and a weight.
    flat = sum(" " not in stack for stack in folded) == len(lines)
    if not (flat or (nested and len(folded) * 4 >= len(lines))):
        raise BadProfile(f"is not a profile: expected {_FORMATS}")
    if event is not None:
        raise BadProfile("holds folded stacks, which have no events for --event to pick from")
    return read_folded(blocks)
