from hypothesis import given
from hypothesis import strategies as st

from pgdrill.collect.scenario.census import read_commits, take_census

CHANNELS = st.lists(st.sampled_from(["a", "b c", "d)", "e(f"]), max_size=3).map(tuple)


@given(st.lists(st.tuples(st.integers(1, 3), CHANNELS, st.booleans()), max_size=20))
def test_only_committed_notifications_are_read(transactions):
    lines, committed = [], {}
    for number, (pid, channels, commits) in enumerate(transactions):
        lines += [f"{pid} {pid}/{number} DEBUG:  Async_Notify({channel})" for channel in channels]
        lines += [f"{pid} {pid}/{number} DEBUG:  PreCommit_Notify"] * commits
        lines += [f"{pid} {pid}/0 DEBUG:  AtCommit_Notify"]
        if commits and channels:
            committed.setdefault(pid, []).append(channels)
    assert read_commits("\n".join(lines)) == list(committed.values())


def test_a_channel_for_each_client_is_still_one_delivery_each():
    census = take_census([[("c0",)] * 3, [("c1",)] * 3], 2, 3, {"c0": 1, "c1": 1}, received=6)
    assert (census.expected(1000), census.by_channel) == (1000, None)


def test_a_client_whose_channel_nobody_hears_makes_the_total_unknown():
    census = take_census([[("c0",)] * 3, [("c1",)] * 3], 2, 3, {"c1": 1}, received=3)
    assert census.expected(1000) is None
    assert census.sent(1000, received=480) == 1000


def test_a_server_that_loses_notifications_does_not_lower_what_is_expected():
    assert take_census([[("c",)] * 4], 1, 4, {"c": 10}, received=25).expected(100) == 1000
    assert take_census([[("c", "d")] * 4], 1, 4, {"c": 10}, received=25).expected(100) != 625


def test_a_mix_that_averages_one_is_not_taken_for_constant():
    census = take_census([[("c", "d"), ("c", "d")]], 1, 4, {"c": 5, "d": 5}, received=20)
    assert census.expected(100) is None
    assert census.sent(100, received=450) == 90
