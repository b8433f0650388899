"""Lengths of time, as people read them."""

import pytest

from pgdrill.system.durations import duration, rough_duration


@pytest.mark.parametrize(
    ("seconds", "exact", "rough"),
    [
        (0.2, "0 s", "0 s"),
        (119, "119 s", "119 s"),
        (119.6, "2 min", "2 min"),
        (425, "7 min 5 s", "7 min"),
        (3599.7, "1 h", "1 h"),
        (5255, "1 h 28 min", "1 h 28 min"),
        (76761, "21 h 19 min", "21 h"),
        (86390, "1 d", "1 d"),
        (100_000, "1 d 4 h", "1 d 4 h"),
        (1e8, "1,157 d 10 h", "1,157 d"),
    ],
)
def test_a_duration_has_its_units(seconds, exact, rough):
    assert (duration(seconds), rough_duration(seconds)) == (exact, rough)


def test_only_a_short_duration_has_decimals():
    assert (duration(2.54, 1), duration(125.54, 1)) == ("2.5 s", "2 min 6 s")
