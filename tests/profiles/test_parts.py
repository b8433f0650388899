"""A file that is read in parts gives what it gives as a whole."""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pgdrill.profiles.readers import perf_parts
from pgdrill.profiles.readers.inputs import read_profile
from pgdrill.profiles.readers.perf_text import read_perf_text

SAMPLES = st.tuples(st.sampled_from(["a", "b"]), st.integers(1, 9), st.lists(st.integers(1, 4), min_size=1, max_size=4))


def text(samples, event="cpu-clock"):
    return "".join(
        f"{comm} 7 1.000001: {period} {event}: \n" + "".join(f"\t{n:16x} f{n}+0x1 (/bin/x)\n" for n in stack) + "\n"
        for comm, period, stack in samples
    ).encode()


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(perf_parts, "MIN_PART_BYTES", 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    monkeypatch.setattr("threading.active_count", lambda: 1)
    return tmp_path / "perf.txt"


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(SAMPLES, min_size=16, max_size=30))
def test_clean_parts_add_up(file, samples):
    file.write_bytes(text(samples))
    with file.open("rb") as opened:
        assert perf_parts.read_in_parts(opened.fileno(), None) == read_perf_text([text(samples)])


@pytest.mark.parametrize("tail", [text([("a", 1, [2])] * 10, "task-clock"), b"junk\n", text([("a", 1, [2, 3])])[:-9]])
def test_a_problem_in_one_part_is_reported_for_the_whole_file(file, tail):
    file.write_bytes(text([("a", 1, [1])] * 20) + tail)
    profile = read_profile(file)
    assert profile.stacks == {("a", "f1"): 20} and len(profile.problems) == 1
