"""The inputs here are encoded by hand, so that a wrong field number in the product cannot agree with itself."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.profiles import HOSTILE, sampled

from pgdrill.errors import PgdrillError
from pgdrill.profiles.pprof.writer import write_pprof
from pgdrill.profiles.profile import COUNTS, MAX_DEPTH, NANOSECONDS, SAMPLES, BadProfile, Profile

CPU = [("samples", "count"), ("cpu", "nanoseconds")]
HEAP = [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"), ("inuse_space", "bytes")]
# The locations are main; f inlined into A::g; an address in libz; an address in no file; and a kernel function.
STACKS_BY_LOCATION = {1: ("main",), 2: ("A::g", "f"), 3: ("[libz.so]",), 4: ("[unknown]",), 5: ("f_[k]",)}


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def encoded(types, samples, packed=True, default="", period=0):
    strings = ["", "main", "f", "A::g(int)", "/lib/libz.so", *(word for pair in types for word in pair)]

    def repeated(number, values):
        return field(number, b"".join(map(varint, values))) if packed else b"".join(field(number, v) for v in values)

    value_types = [field(1, strings.index(name)) + field(2, strings.index(unit)) for name, unit in types]
    parts = [field(1, value_type) for value_type in value_types]
    parts += [field(2, repeated(1, locations) + repeated(2, values)) for locations, values in samples]
    parts += [
        field(3, field(1, 1) + field(5, 4)),
        field(4, field(1, 1) + field(4, field(1, 1))),
        field(4, field(1, 2) + field(4, field(1, 2)) + field(4, field(1, 3))),
        field(4, field(1, 3) + field(2, 1) + field(3, 0x1000)),
        field(4, field(1, 4) + field(3, 0x2000)),
        field(4, field(1, 5) + field(3, 0xFFFF_FFFF_8100_0000) + field(4, field(1, 2))),
        *(field(5, field(1, number) + field(2, number)) for number in (1, 2, 3)),
        *(field(6, text.encode()) for text in strings),
        field(11, value_types[-1]) + field(12, period) + field(14, strings.index(default)),
    ]
    return b"".join(parts)


@given(
    counts=st.dictionaries(st.lists(st.integers(1, 5), min_size=1).map(tuple), st.integers(1, 999), min_size=1),
    packed=st.booleans(),
)
def test_locations_become_frames_and_samples_are_counted(counts, packed, read):
    profile = read(encoded(CPU, [(locations, [count, count * 250]) for locations, count in counts.items()], packed))
    assert profile.stacks == {
        tuple(name for location in locations[::-1] for name in STACKS_BY_LOCATION[location]): count * 250
        for locations, count in counts.items()
    }
    assert (profile.unit, profile.samples, profile.problems) == (NANOSECONDS, sum(counts.values()), [])


@pytest.mark.parametrize(
    ("default", "event", "total", "unit", "sample_weight"),
    [
        ("", None, 400, "bytes", 64),
        ("alloc_space", None, 200, "bytes", 64),
        ("", "alloc_objects", 1, "alloc_objects", 0),
    ],
)
def test_the_sample_type_of_a_heap_profile(default, event, total, unit, sample_weight, read):
    profile = read(encoded(HEAP, [([1], [1, 200, 3, 400])], default=default, period=64), event)
    assert (profile.total, profile.unit, profile.samples) == (total, unit, None)
    assert profile.assumed_sample_weight == sample_weight
    assert ["inuse_objects" in problem for problem in profile.problems] == ([] if event else [True])


WHOLE = encoded(CPU, [([1], [1, 10])])
REFUSED = {
    "negative values": encoded(CPU, [([1], [1, 10]), ([2], [-1, -10])]),
    "damaged or cut short$": WHOLE[:-5],
    "an entry it lacks": encoded(CPU, [([9], [1, 10])]),
    "one value for each": encoded(CPU, [([1], [1])]),
    "no samples of inuse_space": encoded(HEAP, [([1], [1, 200, 0, 0])]),
    "deeper than the limit": encoded(CPU, [([2] * (MAX_DEPTH // 2 + 1), [1, 10])]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals(cause, read):
    with pytest.raises(BadProfile, match=cause):
        read(gzip.compress(REFUSED[cause]))


@given(
    stacks=st.dictionaries(
        st.lists(st.sampled_from([*HOSTILE[:-2], "f(int)", "g_[k]"]), min_size=1).map(tuple),
        st.integers(1, 10**15),
        min_size=1,
    ),
    unit=st.sampled_from([NANOSECONDS, SAMPLES, COUNTS, "bytes", "cycles:u"]),
)
def test_what_is_written_reads_back(stacks, unit, read):
    profile = read(write_pprof(Profile(stacks, unit)))
    assert (profile.stacks, profile.unit) == (stacks, unit)
    assert profile.samples == (profile.total if unit == SAMPLES else None)


def test_samples_are_written_only_if_each_stacks_are_known(read):
    assert read(write_pprof(sampled({"a;b": 3, "a;c": 4})), "samples").stacks == {("a", "b"): 3, ("a", "c"): 4}
    uneven = read(write_pprof(Profile({("a",): 130, ("b",): 570}, "cycles", samples=7)))
    assert (uneven.samples, uneven.assumed_sample_weight) == (None, 100)


def test_times_are_written_in_nanoseconds_and_names_in_utf8(read):
    profile = read(write_pprof(Profile({("bad\udcff",): 1.5}, "ms", off_cpu=True)))
    assert (profile.stacks, profile.unit, profile.off_cpu) == ({("bad\\xff",): 1_500_000}, NANOSECONDS, True)


@pytest.mark.parametrize(("weight", "cause"), [(0.4, "whole numbers"), (1 << 63, "too large")])
def test_weights_that_pprof_cannot_hold(weight, cause):
    with pytest.raises(PgdrillError, match=cause):
        write_pprof(Profile({("a",): weight}, COUNTS))
