"""What holds for all the forms that people attach: SVGs, perf's page, gdb's backtraces and pprof."""

import codecs
import contextlib
import gzip
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.profiles import STACKS

from pgdrill.profiles.profile import KERNEL, BadProfile
from pgdrill.profiles.readers import inputs
from pgdrill.profiles.readers.folded import write_folded
from pgdrill.profiles.readers.signatures import is_markup

INPUTS = sorted(path for path in (STACKS / "attached").iterdir() if path.suffix != ".folded")
CONTENTS = [gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in INPUTS]
TEXT_SAVED = [
    lambda data: data.replace(b"\n", b"\r\n"),
    lambda data: codecs.BOM_UTF8 + data,
    lambda data: data.decode().encode("utf-16"),
    lambda data: b"\n\n" + data,
    lambda data: b"\n".join(line.strip() for line in data.split(b"\n")),
]


@pytest.mark.parametrize(("path", "data"), [*zip(INPUTS, CONTENTS, strict=True)], ids=[path.stem for path in INPUTS])
def test_each_form_folds_to_its_answer_however_it_was_saved(path, data, read):
    for save in [bytes, gzip.compress, lzma.compress, *(TEXT_SAVED if path.suffix != ".gz" else [])]:
        profile = read(save(data))
        assert write_folded(profile.stacks, drop=KERNEL) == path.with_suffix(".folded").read_bytes()
        assert profile.problems == []


@pytest.mark.parametrize("data", CONTENTS, ids=[path.stem for path in INPUTS])
@given(place=st.floats(0, 1), length=st.integers(0, 40), patch=st.binary(max_size=4))
def test_damaged_input_is_refused_or_has_positive_weights(data, read, place, length, patch):
    start = int(place * len(data))
    with contextlib.suppress(BadProfile):
        assert min(read(data[:start] + patch + data[start + length :]).stacks.values()) > 0


@pytest.mark.parametrize("start", [b"<svg>", b'{"n": ', b"\x0a\x04\x08\x01\x10\x02"], ids=["svg", "json", "pprof"])
def test_a_file_that_is_read_whole_has_a_limit(start, read, monkeypatch):
    monkeypatch.setattr(inputs, "_MAX_DOCUMENT_BYTES", 1 << 20)
    monkeypatch.setattr(inputs, "_MAX_PPROF_BYTES", 1 << 20)
    with pytest.raises(BadProfile, match="larger than the limit of 1 MiB"):
        read(gzip.compress(start + b" " * (2 << 20)))


@pytest.mark.parametrize("text", ["<svg onload=x>;f 3", "<html>;f 3", "#0 f 3", "a;f\x08\x00 3"])
def test_folded_stacks_that_look_like_another_form_stay_folded(text, read):
    assert read(f"{text}\na;b 1\na;c 1\n").stacks["a", "b"] == 1


def test_an_svg_on_one_line_is_known_wherever_its_first_chunk_ends():
    assert is_markup(b"<svg>" + b"<g/>" * 50_000 + b"<title>f (1 samples, 12")


def test_a_screenshot_is_refused_as_one(read):
    with pytest.raises(BadProfile, match="is a picture"):
        read(b"\x89PNG\r\n\x1a\n" + bytes(50))
