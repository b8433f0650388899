"""bcc's tools, newer bpftrace, pasted and compressed text; and input that is refused."""

import bz2
import gzip
import json
import lzma
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.profiles import STACKS, perf_sample

from pgdrill.profiles import profile as limits
from pgdrill.profiles.profile import KERNEL, BadProfile
from pgdrill.profiles.readers.bcc_text import read_bcc
from pgdrill.profiles.readers.folded import write_folded
from pgdrill.profiles.readers.inputs import read_profile
from pgdrill.profiles.views.call_tree import SMALL_CALLS, pruned
from pgdrill.system import compressed

INPUTS = sorted(path for path in (STACKS / "more").iterdir() if path.suffix not in (".folded", ".refuse"))
SAVED = [
    lambda data: data.replace(b"\n", b"\r\n"),
    lambda data: data.rstrip(b"\n"),
    lambda data: b"\n".join(line.strip() for line in data.split(b"\n")),
    lzma.compress,
    bz2.compress,
]


@pytest.fixture
def fold(tmp_path):
    def fold(content, name="input", event=None):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        profile = read_profile(tmp_path / name, event)
        assert profile.problems == []
        return write_folded(profile.stacks, drop=KERNEL if profile.kernel_inferred else "").decode()

    return fold


@pytest.mark.parametrize("path", INPUTS, ids=lambda path: path.stem)
def test_each_form_folds_or_is_refused_however_it_was_saved(path, fold):
    data = path.read_bytes()
    for content in [data, *(save(data) for save in SAVED if path.suffix == ".txt")]:
        if path.with_suffix(".refuse").exists():
            with pytest.raises(BadProfile, match=path.with_suffix(".refuse").read_text().strip()):
                fold(content)
        else:
            assert fold(content) == path.with_suffix(".folded").read_text()


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        ('Tracing 1 functions for "f"... Hit Ctrl-C to end.\n^C\n  f\n  g\n    3\n\nDetaching...\n', "g;f 3"),
        ("  ffffffff81000010 f+0x1\n  --\n  401000 main+0x2a\n    my db [77]\n    3\n", "my_db;main;f 3"),
        ("    b'f'\n    b'main'\n    -                b'db' (7)\n        3\n", "db;main;f 3"),
        ("    f [ext4]\n    [unknown] [libc.so.6]\n    -                db (7)\n        3\n", "db;[libc.so.6];f 3"),
        ("    -                idle (0)\n        3\n", "idle 3"),
        ("b'db';b'main';-;f_[k] 3\n", "db;main;f_[k] 3"),
    ],
    ids=["stackcount", "verbose", "bytes", "modules", "no-frames", "folded"],
)
def test_other_forms_of_bcc(text, folded, fold):
    assert fold(text) == f"{folded}\n"


@given(st.lists(st.tuples(st.lists(st.text("gxyz_", min_size=1), max_size=4), st.integers(1, 10**9)), min_size=1))
def test_bccs_counts_are_summed_by_stack(entries):
    text = "".join(
        "".join(f"    {name}\n" for name in chain) + f"    - db (1)\n        {n}\n\n" for chain, n in entries
    )
    expected = Counter()
    for chain, count in entries:
        expected["db", *reversed(chain)] += count
    assert read_bcc([text.encode()]).stacks == expected


@pytest.mark.parametrize(
    ("frame", "name"),
    [
        ("55d0a13c4410add_face+9(/x)", "add_face"),
        ("ffff8a3c4410decode+9(/usr/lib/libc.so.6)", "decode"),
        ("4042b8feed+9(/x)", "feed"),
        ("ffff800080012340do_el0_svc+8", "do_el0_svc"),
        ("deadbeef_check+9", "deadbeef_check"),
    ],
)
def test_an_address_that_runs_into_a_name(frame, name, fold):
    assert fold(json.dumps({"type": "map", "data": {"@": {f"\n\t{frame}\n": 2}}})) == f"{name} 2\n"


def test_a_key_with_no_sign_of_the_kernel_follows_the_others(fold):
    text = "@[\n    w+1\n, \n    k+1\n    do_syscall_64+1\n]: 1\n@[\n    u+1\n, \n    deep+1\n]: 2\n"
    assert fold(text) == "u;deep 2\nw;do_syscall_64;k 1\n"


def test_one_kind_of_core_can_still_be_picked(fold):
    assert fold((STACKS / "more/perf_hybrid_events.txt").read_bytes(), event="cpu_atom/cycles/").endswith(" 1200\n")


def test_a_name_does_not_decide_the_format(fold):
    assert fold("a;b 1\n", name="unpacked.gz") == fold(gzip.compress(b"a;b 1\n"), name="packed.xz") == "a;b 1\n"


@pytest.mark.parametrize("start", ["a;b 1\n" * 300, perf_sample(["f+0x1 (/x)"]) * 100], ids=["folded", "perf"])
def test_input_that_is_mostly_unreadable_is_refused(start, fold):
    with pytest.raises(BadProfile, match="most of them"):
        fold(start + "Dear all, this is no stack\n" * 600)


def test_too_much_is_refused(fold, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STACKS", 10)
    with pytest.raises(BadProfile, match="limit of 10 distinct stacks"):
        fold("".join(f"a;b{number} 1\n" for number in range(11)))
    monkeypatch.setattr(compressed, "_MIN_BYTES_FOR_RATIO", 1 << 20)
    with pytest.raises(BadProfile, match="500 times its size"):
        fold(bz2.compress(b"a;b 1\n" * 500_000))


def test_pruning_keeps_every_total_and_what_is_large_on_either_side():
    before = {("main", "f", f"leaf{number}"): 1 for number in range(9000)} | {("main", "g"): 1}
    after = before | {("main", "g"): 500}
    assert pruned([before, after], deciding_sides=2) == [
        {("main", "f", SMALL_CALLS): 9000, ("main", "g"): weight} for weight in (1, 500)
    ]
