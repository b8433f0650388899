from hypothesis import given
from hypothesis import strategies as st

from pgdrill.profiles.views.hot_spots import hot_spots


def test_a_function_that_only_reads_the_clock_is_named_and_not_the_clock():
    stacks = {("main", "spin", "clock_gettime"): 60, ("main", "spin"): 5, ("main", "parse", "lex"): 10}
    stacks |= {("main", "parse"): 10, ("main",): 15}
    expected = [("spin", 65, "clock_gettime"), ("parse", 20, None), ("main (self)", 15, None)]
    assert hot_spots(stacks, {"main"}) == expected


@given(st.dictionaries(st.lists(st.sampled_from("abcd"), min_size=1, max_size=5).map(tuple), st.integers(1, 99)))
def test_no_cost_is_lost_or_counted_twice(stacks):
    assert sum(spot.weight for spot in hot_spots(stacks, {"a"})) == sum(stacks.values())
