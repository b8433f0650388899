"""Open a profile in any format, compressed or not, and tell the format by its contents."""

import codecs
import contextlib
import itertools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from pgdrill.profiles.profile import BadProfile, Profile
from pgdrill.profiles.readers import signatures
from pgdrill.profiles.readers.bcc_text import is_bcc, read_bcc
from pgdrill.profiles.readers.bpftrace_maps import is_bpftrace_line, read_bpftrace
from pgdrill.profiles.readers.folded import read_folded, split_line
from pgdrill.profiles.readers.perf_parts import read_in_parts
from pgdrill.profiles.readers.perf_text import is_perf_line, read_perf_text
from pgdrill.profiles.readers.text_input import decode, from_utf16, read_ahead, whole_file, whole_lines
from pgdrill.system.compressed import BadArchive, TruncatedArchive, decompressed_chunks

_PERF_MAGIC = (b"PERFILE2", b"2ELIFREP")
_FORMATS = (
    "perf.data, `perf script` text, folded stacks, the stacks that bpftrace or bcc print, a flame graph's SVG, "
    "perf's flame graph page or its JSON, gdb backtraces, or pprof's profile.proto"
)
_MAX_DOCUMENT_BYTES = 256 << 20
_READ_AHEAD_BYTES = 260 << 20  # just past the size from which a compressed file's expansion is limited
_MAX_PPROF_BYTES = 64 << 20  # In memory it can take thirty times as much.
_REPORT_ROW = re.compile(rb"\s*\d+[.,]\d\d%\s")
_REPORT_HEADER = re.compile(rb"^# +(?:Overhead|Children) +\w", re.M)
_TWO_WEIGHTS = re.compile(rb"\S\s+\d+(?:\.\d+)?\s+\d+(?:\.\d+)?\s*$")


def is_recording_folder(path: Path) -> bool:
    """Tell whether a path is the folder that `perf record --threads` writes."""
    return (path / "data").is_file() and not (path / "manifest.json").exists()


def read_profile(source: str | Path, event: str | None = None, lines: bool = False) -> Profile:
    """Read a file, or standard input for "-". Only perf.data can give `lines`."""
    name = "standard input" if source == "-" else str(source)
    try:
        if source != "-" and is_recording_folder(Path(source)):
            profile = _read_recording(Path(source), (), event, lines)
        else:
            # The file is reopened by descriptor, so that its name cannot decide how it is decompressed.
            with contextlib.nullcontext(sys.stdin) if source == "-" else Path(source).open("rb") as opened:
                file = open(opened.fileno(), "rb", closefd=False)  # noqa: SIM115
                profile = _read(file, None if source == "-" else Path(source), event, lines)
        if not profile.total:
            raise BadProfile("holds no samples")
    except (BadProfile, BadArchive) as error:
        raise BadProfile(f"{name} {error}") from None
    profile.name = name
    return profile


def _read(file: BinaryIO, path: Path | None, event: str | None, lines: bool) -> Profile:
    problems: list[str] = []
    chunks = _chunks(file, problems)
    first = next(chunks, b"")
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        chunks = from_utf16(itertools.chain([first], chunks))
        first = next(chunks, b"")
    first = first.removeprefix(codecs.BOM_UTF8)
    chunks = itertools.chain([first], chunks)
    if first.startswith(_PERF_MAGIC):
        uncompressed = path and path.is_file() and os.pread(file.fileno(), 8, 0) in _PERF_MAGIC
        profile = _read_recording(path if uncompressed else None, chunks, event, lines)
    elif lines:
        raise BadProfile("has no source lines: --lines takes a run folder or perf.data")
    elif not first.strip():
        raise BadProfile("is cut short before its first line" if problems else "is empty")
    elif signatures.is_picture(first):
        raise BadProfile("is a picture or a PDF, which holds no stacks: of a flame graph, give the SVG")
    elif signatures.is_pprof(first):
        profile = _read_pprof(chunks, event, problems)
    elif signatures.is_perf_tree(first) or signatures.is_markup(first):
        _refuse_event(event, "a flame graph's stacks")
        profile = _read_flame_graph(chunks, is_json=signatures.is_perf_tree(first))
    else:
        verbatim = path and path.is_file() and os.pread(file.fileno(), len(first), 0) == first
        profile = _read_text(whole_lines(chunks), event, file.fileno() if verbatim else None)
    profile.problems += problems
    return profile


def _chunks(file: BinaryIO, problems: list[str]) -> Iterator[bytes]:
    last = b""
    try:
        for chunk in decompressed_chunks(file):
            if last and chunk:
                yield last
            last = chunk or last
    except TruncatedArchive:
        problems.append("The compressed file is cut short; this is what came before the cut.")
        last = last[: last.rfind(b"\n") + 2]  # one byte of the last line shows the reader that it is unfinished
    yield last


def _read_recording(path: Path | None, chunks: Iterable[bytes], event: str | None, lines: bool) -> Profile:
    from pgdrill.profiles.readers.perf_data import read_perf_data
    from pgdrill.system.scratch import scratch_folder

    if path:
        return read_perf_data(path, event, lines)
    with scratch_folder() as folder:
        with (folder / "perf.data").open("wb") as copy:
            copy.writelines(chunks)
        return read_perf_data(folder / "perf.data", event, lines)


def _read_pprof(chunks: Iterable[bytes], event: str | None, problems: list[str]) -> Profile:
    from pgdrill.profiles.readers.pprof import read_pprof

    content = whole_file(chunks, _MAX_PPROF_BYTES, "a pprof profile")
    if problems:
        raise BadProfile("is a pprof profile whose compressed file is cut short")
    return read_pprof(content, event)


def _read_flame_graph(chunks: Iterable[bytes], is_json: bool) -> Profile:
    from pgdrill.profiles.readers.perf_page import has_perf_tree, read_perf_json, read_perf_page
    from pgdrill.profiles.readers.svg.reader import read_svg

    text = decode(whole_file(chunks, _MAX_DOCUMENT_BYTES, "SVG, HTML and JSON"))
    if is_json:
        return read_perf_json(text)
    return read_perf_page(text) if has_perf_tree(text) else read_svg(text)


def _read_text(blocks: Iterator[bytes], event: str | None, descriptor: int | None) -> Profile:
    """Detect the format and read the text. `descriptor`, if given, is of a file that holds exactly these bytes."""
    head: list[bytes] = []
    lines: list[bytes] = []
    for block in blocks:
        head.append(block)
        lines += [line for line in block.split(b"\n") if line.strip() and not line.startswith(b"#")]
        if len(lines) >= 200 or len(head) >= 16:
            break
    del lines[2000:]
    blocks = itertools.chain(head, blocks)
    if any(map(signatures.is_gdb, head)):
        from pgdrill.profiles.readers.gdb_text import read_gdb

        _refuse_event(event, "gdb's backtraces")
        # This reader is slow, so a file that expands too far must be found out before it starts.
        return read_gdb(blocks if descriptor is not None else read_ahead(blocks, _READ_AHEAD_BYTES))
    _refuse_lookalikes(b"".join(head[:1]), lines)
    folded = [parts[0] for line in lines if (parts := split_line(decode(line)))]
    nested = sum(";" in stack for stack in folded)
    if nested * 2 <= len(lines):
        if any(map(is_bpftrace_line, lines)):
            return read_bpftrace(blocks, event)
        if is_bcc(lines) and not any(line.startswith(b"\t") for line in lines):
            _refuse_event(event, "bcc's stacks")
            return read_bcc(blocks)
        if any(map(is_perf_line, lines)):
            profile = None if descriptor is None else read_in_parts(descriptor, event)
            return profile or read_perf_text(blocks, event)
    if not lines:
        raise BadProfile("holds no samples")
    # Prose has lines that end in a number too, so stacks of one frame need every line to be a word and a weight.
    flat = sum(" " not in stack for stack in folded) == len(lines)
    if not (flat or (nested and len(folded) * 4 >= len(lines))):
        raise BadProfile(f"is not a profile: expected {_FORMATS}")
    _refuse_event(event, "folded stacks")
    return read_folded(blocks)


def _refuse_event(event: str | None, what: str) -> None:
    if event is not None:
        raise BadProfile(f"holds {what}, which have no events for --event to pick from")


def _refuse_lookalikes(start: bytes, lines: list[bytes]) -> None:
    if _REPORT_HEADER.search(start) or any(map(_REPORT_ROW.match, lines[:3])):
        problem = "is the text of `perf report`, which has shares and no samples"
        raise BadProfile(f"{problem}: give perf.data, or `perf script`")
    two_weights = (line for line in lines if _TWO_WEIGHTS.search(line[-80:]))
    if any(b";" in line for line in lines) and len(list(two_weights)) > 0.9 * len(lines):
        raise BadProfile("is a folded diff, with two weights on a line: give its two profiles to `pgdrill diff`")
