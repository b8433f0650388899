import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.profiles import HOSTILE

from pgdrill.profiles.profile import MAX_DEPTH, SAMPLES, BadProfile

CHAINS = st.lists(st.sampled_from(["f", "g", "all", *(name for name in HOSTILE if "(" not in name)]), max_size=4)


def node(name, own=0, *callees, kind=""):
    return {"n": name, "l": kind, "v": own, "c": list(callees)}


def page(*commands, events=("cycles",)):
    options = json.dumps({"context": "".join(f"# event : name = {event}, , id = 1\n" for event in events)})
    tree = json.dumps(node("all", 0, *commands, kind="root"))
    return f"<head></head><script>const stacks = [{tree}];\nconst options = [{options}];</script>"


def chain(depth, own=0):
    return '{"n": "all", "c": [' + f'{{"n": "f", "v": {own}, "c": [' * (depth - 1) + '{"n": "g", "v": 1}' + "]}" * depth


@given(samples=st.lists(st.tuples(st.sampled_from(["my db", "my db (7)", "my db (-1)"]), CHAINS), min_size=1))
def test_samples_are_summed_over_the_pids_of_a_command(samples, read):
    root = node("all")
    for command, names in samples:
        call = root
        for name in [command, *names]:
            if not any(callee["n"] == name for callee in call["c"]):
                call["c"].append(node(name))
            call = next(callee for callee in call["c"] if callee["n"] == name)
        call["v"] += 1
    for text in (page(*root["c"]), json.dumps(root, indent=1, sort_keys=True)):
        profile = read(text)
        assert profile.stacks == Counter(("my_db", *names) for _, names in samples)
        assert (profile.unit, profile.samples, profile.labelled) == (SAMPLES, len(samples), True)


def test_a_module_is_part_of_the_kernel_and_names_are_as_from_perf_script(read):
    kernel = node("vfs_write", 0, node("ext4_write", 2), kind="kernel")
    profile = read(page(node("swapper", 0, node("A::f(int;\n)", 0, kernel), kind="kernel")))
    assert profile.stacks == {("swapper", "A::f", "vfs_write_[k]", "ext4_write_[k]"): 2}


def test_samples_of_different_events_are_not_added_up(read):
    assert read(page(node("db", 1), events=["cpu_core/cycles/P", "cpu_atom/cycles/P", "dummy:u"])).total == 1
    with pytest.raises(BadProfile, match=r"different events \(cycles, page-faults\)"):
        read(page(node("db", 1), events=["cycles", "page-faults"]))


def test_a_stack_may_be_as_deep_as_the_limit(read):
    assert list(map(len, read(chain(MAX_DEPTH)).stacks)) == [MAX_DEPTH]


REFUSED = {
    "deeper than the limit": '{"n": "all", "c": ' + "[" * 100_000,
    "frames in all": chain(15_000, own=1),
    "cut short": page(node("db", 1))[:90],
    "each node needs": page(node("db", -1)),
    "more text after": json.dumps(node("all", 0, node("db", 1))) * 2,
    "holds no samples": page(),
    "a count": page({"n": "db"}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals(cause, read):
    with pytest.raises(BadProfile, match=cause):
        read(REFUSED[cause])
