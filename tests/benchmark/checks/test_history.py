"""Each rule finds its own fault, and no other."""

import pytest

from pgdrill.benchmark.checks.history import ConnectionLog, History, Message, Snapshot, Subscription, check_history
from pgdrill.benchmark.checks.suites import parse_results
from pgdrill.errors import PgdrillError

COMMITTED = [
    Message(1, "home", "a", xid=101, commit_sent=2, commit_done=3),
    Message(2, "home", "a", xid=101, commit_sent=2, commit_done=3),
    Message(3, "home", "a", xid=100, commit_sent=1, commit_done=4),
    Message(4, "away", "a", xid=102, commit_sent=5, commit_done=6),
    Message(5, "home", "b", xid=103, commit_sent=5, commit_done=6),
    Message(6, "home", "a", xid=104, commit_sent=8, commit_done=9),
    Message(7, "home", "a", xid=99, commit_sent=0, commit_done=0.1),
]
SNAPSHOTS = [Snapshot.parse(text) for text in ("102:102:", "100:102:100", "100:100:")]  # 101 committed before 100


def failures(numbers, missed=(), commit_records=None):
    received = [("b" if number == 5 else "a", number) for number in numbers]
    log = ConnectionLog("listener", "home", [Subscription("a", 0.5, 0.6, possible_until=7)], received, list(missed))
    results = check_history(History(COMMITTED, SNAPSHOTS, [log], commit_records))
    return [result.check for result in results if not result.passed]


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        pytest.param([1, 2, 3], [], id="right"),
        pytest.param([1, 2, 3, 1], ["duplicated"], id="twice"),
        pytest.param([3, 1, 2], ["out of order"], id="in order of xid, not of commit"),
        pytest.param([2, 1, 3], ["out of order"], id="swapped within a transaction"),
        pytest.param([1, 99], ["unwanted"], id="rolled back"),
        pytest.param([1, 4], ["unwanted"], id="another database"),
        pytest.param([1, 5], ["unwanted"], id="another channel"),
        pytest.param([1, 6], ["unwanted"], id="after UNLISTEN"),
        pytest.param([7, 1], ["unwanted"], id="long before LISTEN"),
    ],
)
def test_faults(numbers, expected):
    assert failures(numbers) == expected


def test_the_order_of_commit_records_replaces_that_of_snapshots():
    in_wal = [99, 100, 101, 102, 103, 104]
    assert failures([3, 1, 2], commit_records=in_wal) == []
    assert failures([1, 2, 3], commit_records=in_wal) == ["out of commit-record order"]
    with pytest.raises(PgdrillError, match="transaction 99 committed, and has no commit record"):
        failures([3, 1, 2], commit_records=in_wal[1:])


def test_a_listener_that_may_lag_can_get_what_was_sent_since_it_first_listened():
    for stale_from, is_wanted in ((0.05, True), (0.2, False)):
        log = ConnectionLog("listener", "home", [Subscription("a", 0.5, 0.6, stale_from=stale_from)], [("a", 7)])
        assert all(result.passed for result in check_history(History(COMMITTED, SNAPSHOTS, [log]))) is is_wanted


def test_what_never_came_is_lost():
    assert failures([1, 2], missed=[COMMITTED[2]]) == ["lost"]


def test_every_check_fails_without_deliveries():
    assert len(failures([])) == 4


def test_both_forms_of_pg_regress_output_are_read():
    output = [
        "test tablespace                   ... ok          154 ms",
        "parallel group (2 tests):  char name",
        "     char                         ... FAILED       31 ms",
        "ok 3         + name                                       40 ms",
        "not ok 4     - async-notify                              300 ms",
    ]
    assert parse_results(output) == {"tablespace": True, "char": False, "name": True, "async-notify": False}
