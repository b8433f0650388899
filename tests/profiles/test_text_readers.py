import codecs
import contextlib
import gzip
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.profiles import STACKS, perf_sample

from pgdrill.profiles.frames import parse_frame
from pgdrill.profiles.profile import KERNEL, MAX_DEPTH, MAX_LINE_BYTES, BadProfile
from pgdrill.profiles.readers.bpftrace_maps import read_bpftrace
from pgdrill.profiles.readers.folded import read_folded, write_folded
from pgdrill.profiles.readers.perf_text import read_perf_text
from pgdrill.profiles.readers.text_input import whole_lines

FORMS = sorted((STACKS / "forms").glob("*.txt"))
SAVED = {
    "as it is": lambda data: data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "BOM": lambda data: codecs.BOM_UTF8 + data,
    "UTF-16": lambda data: data.decode().encode("utf-16") if data.isascii() else data,
    "gzip": gzip.compress,
    "no last line end": lambda data: data.rstrip(b"\n"),
    "tabs expanded": lambda data: data.expandtabs(),
    "ends of lines trimmed": lambda data: b"\n".join(line.rstrip() for line in data.split(b"\n")),
    "blank lines around": lambda data: b"\n\n" + data + b"\n\n\n",
}
TWO_FRAMES = ["leaf+0x1 (/bin/x)", "main+0x2 (/bin/x)"]


@pytest.mark.parametrize("saved", SAVED)
def test_every_form_folds_to_its_answer(saved, read):
    assert len(FORMS) == 11
    for form in FORMS:
        profile = read(SAVED[saved](form.read_bytes()))
        assert write_folded(profile.stacks, drop=KERNEL) == form.with_suffix(".folded").read_bytes(), form.name
        assert len(profile.problems) == (form.stem == "perf_multi_event"), form.name


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("std::function<void (int)>::operator()(int) const+0x1 (/x)", "std::function<void (int)>::operator()"),
        ("f(int)::{lambda(char)#1}::operator()(char) const+0x1 (/x)", "f::{lambda(char)#1}::operator()"),
        ("operator<<(std::ostream&, A const&)+0x1 (/x)", "operator<<"),
        ("A::operator->() const (/x)", "A::operator->"),
        ("Ljava/lang/Thread;::run+0x1 (/tmp/perf-1.map)", "Ljava/lang/Thread:::run"),
        ("JS:*tick (node:timers:1)+0x1 (/tmp/perf-1.map)", "JS:*tick (node:timers:1)"),
        ("plain (/odd (dir/lib.so)", "plain"),
        ("[unknown] (/usr/bin/postgres (deleted))", "[postgres]"),
        ("[unknown] (/a;b/c;d.so+0x12)", "[c:d.so]"),
        ("[unknown] ([vdso])", "[vdso]"),
        ("f+0x3 (inlined)", "f"),
        ("ext4_write+0x3 (/lib/modules/6.1/ext4.ko.xz)", "ext4_write_[k]"),
        ("", "[unknown]"),
    ],
)
def test_frame_names(text, name):
    assert parse_frame(f"\t    4000 {text}").name() == name


@pytest.mark.parametrize(
    ("fields", "weight", "unit"),
    [
        ("  3101/3102  [001] K      610.000100:        250 cpu-clock:u: ", 250, "ns"),
        ("  3101 610.000100123: cycles: ", 1, "samples"),
        ("  3101 [001] 2026-03-03 10:20:30.000100   610.000100:          9 cpu/event=0x3c/: ", 9, "cpu/event=0x3c/"),
        ("  3101     250000 task-clock: ", 250000, "ns"),
        ("  3101 cpu-clock: ", 1, "samples"),
        ("  3101 ", 1, "samples"),
        ("    -1 [000]     1.000000: signal:signal_generate: sig=10 comm=a 1.5: 7 b:", 1, "signal:signal_generate"),
    ],
)
def test_header_fields(fields, weight, unit, read):
    profile = read(perf_sample(TWO_FRAMES, "db 2", fields) * 4)
    assert (profile.stacks, profile.unit, profile.problems) == ({("db_2", "main", "leaf"): 4 * weight}, unit, [])


@pytest.mark.parametrize(
    "start", ["             cc1    12     1.000000:          1 cycles: ", "             cc1     1.000000: ", "cc1 "]
)
def test_samples_without_call_chains(start, read):
    assert read(f"{start}           401123 add\n" * 3).stacks == {("cc1", "add"): 3}


words = st.text("abcXYZ_09.:<>[]&é", min_size=1, max_size=6).map("f{}".format)
samples = st.lists(
    st.tuples(
        st.sampled_from(["postgres", "pg 1", "[a 2]", "dd", "a.1:", "#x"]),
        st.integers(1, 10**12),
        st.sampled_from([["a", "b", "c"], ["a", "b", "d"], ["a", "e::f"]]) | st.lists(words, min_size=1, max_size=4),
    ),
    min_size=1,
    max_size=25,
)


@given(samples, st.integers(1, 3000), st.booleans())
def test_perf_text_is_summed_wherever_its_blocks_end(samples, size, source_lines):
    source = "\n  file.c:12" if source_lines else ""
    text = "".join(
        perf_sample([f"{f}+0x1 (/a b/c){source}" for f in chain], comm, f" {i:5} {i:5}.000001: {period:10} cycles: ")
        for i, (comm, period, chain) in enumerate(samples)
    ).encode()
    expected = Counter()
    for comm, period, chain in samples:
        expected[(comm.replace(" ", "_"), *reversed(chain))] += period
    profile = read_perf_text(whole_lines(text[at : at + size] for at in range(0, len(text), size)))
    assert (profile.stacks, profile.samples, profile.problems) == (expected, len(samples), [])


@given(st.dictionaries(st.lists(words, min_size=1, max_size=4).map(tuple), st.integers(0, 2**70)))
def test_folded_stacks_survive_a_round_trip(stacks):
    assert read_folded([write_folded(stacks)]).stacks == stacks


@given(st.sampled_from(FORMS), st.lists(st.tuples(st.integers(0, 900), st.integers(0, 40), st.binary(max_size=4))))
def test_damage_never_crashes_a_reader(form, edits):
    data = bytearray(form.read_bytes())
    for at, length, new in edits:
        data[at : at + length] = new
    for reader in (read_perf_text, read_folded, read_bpftrace):
        with contextlib.suppress(BadProfile):
            assert all(stack and weight >= 0 for stack, weight in reader(whole_lines([bytes(data)])).stacks.items())


def test_bad_lines_are_counted_and_the_rest_is_kept(read):
    sample = perf_sample(TWO_FRAMES)
    profile = read(sample * 2 + "Warning:\nProcessed 9 events and lost 1 chunks!\n\n" + sample * 2)
    assert profile.stacks == {("postgres", "main", "leaf"): 4000}
    assert profile.problems == ["2 lines could not be read and are left out. The first: Warning:"]
    assert read("a;b 1\noops\na;b 2.5\n").stacks == {("a", "b"): 3.5}
    assert "oops" in read("a;b 1\noops\n").problems[0]


def test_a_sample_cut_at_either_end_is_left_out(read):
    text = perf_sample(TWO_FRAMES) * 5
    for cut, words in [(text[:-8], "cut short"), (text.partition("\n")[2], "lack their first line")]:
        profile = read(cut)
        assert profile.stacks == {("postgres", "main", "leaf"): 4000}
        assert words in profile.problems[0]


def test_a_cut_gzip_gives_what_came_before(read):
    data = (STACKS / "captures/good-1x100.txt.gz").read_bytes()
    whole, part = read(data), read(data[: len(data) // 2])
    assert 0 < part.samples < whole.samples
    assert part.stacks.keys() <= whole.stacks.keys()
    assert "compressed file is cut short" in part.problems[-1]
    assert set(read(gzip.compress(b"a;b 1234\n" * 3000, 0)[:-10]).stacks) == {("a", "b")}


def test_lost_samples_are_reported(read):
    profile = read(perf_sample(TWO_FRAMES) + "postgres  3101 [000]   610.1: PERF_RECORD_LOST lost 42\n")
    assert profile.samples == 1
    assert "lost 42 samples" in profile.problems[0]


def test_another_event_can_be_picked(read):
    text = (STACKS / "forms/perf_multi_event.txt").read_bytes()
    assert read(text, "instructions").stacks == {("postgres", "PostgresMain", "PreCommit_Notify"): 900000}
    assert read(text, "sched:sched_switch").stacks == {("postgres", "PostgresMain", "WaitLatch", "__schedule_[k]"): 1}
    with pytest.raises(BadProfile, match="has no event nope; it has: cycles:u, instructions:u"):
        read(text, "nope")


KERNEL_STACK = "\n    schedule+5\n    entry_SYSCALL_64_after_hwframe+9\n"
USER_STACK = "\n    0x7f00\n\t4011 main+7 (/bin/x)\n"


@pytest.mark.parametrize(
    "text",
    [
        f"@n[x]: 1\n@us[{KERNEL_STACK}, {USER_STACK}, my db]: 7\n",
        f"@us[my db, {USER_STACK}, {KERNEL_STACK}]: 7\n@total: 7\n",
        json.dumps({"type": "map", "data": {"@us": {f"{KERNEL_STACK},{USER_STACK},my db": 7}}}),
    ],
)
def test_bpftrace_keys_in_any_order(text, read):
    profile = read(text)
    assert profile.stacks == {("my_db", "main", "0x7f00", "entry_SYSCALL_64_after_hwframe_[k]", "schedule_[k]"): 7}
    assert profile.problems == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"# only\n# comments\n", "holds no samples"),
        (b"a;b 0\n", "holds no samples"),
        (b"transaction type: x\nscaling factor: 1\nnumber of clients: 100\n", "is not a profile"),
        (b"scaling factor: 1\nnumber of clients: 100\n", "is not a profile"),
        (b"a,b\n1,2\n", "is not a profile"),
        (bytes(range(256)) * 9, "is not a profile"),
        (b"\x1f\x8b" + b"x" * 40, "is a damaged compressed"),
        (b"@calls[kill]: 3\n", "is bpftrace output, but"),
        (b"x" * (MAX_LINE_BYTES + 1), "has a line longer than the limit"),
        (b"f;" * MAX_DEPTH + b"f 1\n", "has a stack deeper than the limit"),
        (perf_sample(["f+0x1 (/x)"] * (MAX_DEPTH + 1)), "has a stack deeper than the limit"),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) else "",
)
def test_what_is_no_profile_is_refused_by_name(content, cause, read):
    with pytest.raises(BadProfile, match=f"input {cause}"):
        read(content)
