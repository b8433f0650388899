import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgdrill.benchmark.loads.census import read_commits, take_census
from pgdrill.benchmark.loads.sql_shape import Shape, shape_of_text

CHANNELS = st.lists(st.sampled_from(["a", "b c", "d)", "e(f"]), max_size=3).map(tuple)


@given(st.lists(st.tuples(st.integers(1, 3), CHANNELS, st.booleans()), max_size=20))
def test_only_committed_notifications_are_read(transactions):
    login = "{0} 0/0 LOG:  connection authorized: user=u database=d {0} application_name=pgbench"
    lines, committed = [login.format(pid) for pid in (1, 2, 3)], {}
    for number, (pid, channels, commits) in enumerate(transactions):
        lines += [f"{pid} {pid}/{number} DEBUG:  Async_Notify({channel})" for channel in channels]
        if commits:
            lines.append(f"{pid} {pid}/{number} DEBUG:  PreCommit_Notify")
        lines += [f"{pid} {pid}/0 DEBUG:  AtCommit_Notify"]
        if commits and channels:
            committed.setdefault(pid, []).append(tuple((f"d {pid}", name) for name in channels))
    assert read_commits("\n".join(lines)) == list(committed.values())


def test_a_channel_for_each_client_is_still_one_delivery_each():
    census = take_census([[("c0",)] * 3, [("c1",)] * 3], 2, 3, {"c0": 1, "c1": 1})
    assert (census.expected(1000), census.by_channel) == (1000, None)


def test_a_client_whose_channel_nobody_hears_makes_the_total_unknown():
    census = take_census([[("c0",)] * 3, [("c1",)] * 3], 2, 3, {"c1": 1})
    assert census.expected(1000) is None
    assert census.sent(1000, received=480) == 1000


def test_a_session_for_each_transaction_is_a_constant_load():
    assert take_census([[("c",)]] * 12, 4, 3, {"c": 5}).expected(100) == 500


def test_a_mix_that_averages_one_is_not_taken_for_constant():
    census = take_census([[("c", "d"), ("c", "d")]], 1, 4, {"c": 5, "d": 5})
    assert census.expected(100) is None
    assert census.sent(100, received=450) == 90


@pytest.mark.parametrize(
    ("script", "shape"),
    [
        ("NOTIFY channel_1;", Shape.FIXED),
        ("-- \\if random()\nnotify \"a;b\", 'it''s'", Shape.FIXED),
        ("\\set n random(1, 9)\nBEGIN;\nNOTIFY c_:client_id, ':n';\nCOMMIT;", Shape.FIXED),
        ("SELECT pg_notify('c', txid_current()::text);", Shape.FIXED),
        ("SELECT pg_notify('c', repeat('x', :bytes));", Shape.FIXED),
        ("NOTIFY c, 'a'; NOTIFY c, 'b';", Shape.FIXED),
        ("BEGIN; NOTIFY c, ':a'; NOTIFY c, ':b'; COMMIT;", Shape.UNKNOWN),
        ("NOTIFY c_:n;", Shape.UNKNOWN),
        ("SELECT pg_notify('c_:n', '');", Shape.UNKNOWN),
        ("SELECT pg_notify('c', mine());", Shape.UNKNOWN),
        ("SELECT pg_notify('c', 'x') FROM t WHERE n IN (1, 2);", Shape.UNKNOWN),
        ("BEGIN; NOTIFY c; ROLLBACK;", Shape.UNKNOWN),
        ("INSERT INTO t VALUES (1); NOTIFY c;", Shape.UNKNOWN),
        ("SELECT pg_notify('c', '') WHERE random() < 0.9;", Shape.RANDOM),
        ("\\if :r > 1\nNOTIFY c;\n\\endif", Shape.RANDOM),
    ],
)
def test_only_plain_notifies_are_taken_on_trust(script, shape):
    assert shape_of_text(script) is shape


def test_a_commit_that_fails_after_its_notifications_were_queued_sent_none():
    lines = [
        "7 3/1 DEBUG:  Async_Notify(a)",
        "7 3/1 DEBUG:  PreCommit_Notify",
        "7 3/2 ERROR:  division by zero",
        "7 3/3 DEBUG:  Async_Notify(b)",
        "7 3/3 DEBUG:  PreCommit_Notify",
        "7 3/3 ERROR:  could not serialize access",
    ]
    assert read_commits("\n".join(lines)) == [[(("postgres", "a"),)]]
