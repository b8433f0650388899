from hypothesis import given
from hypothesis import strategies as st

from pgdrill.benchmark.loads.delivery import check_order
from pgdrill.benchmark.loads.latency import wall_clock_elapsed

COMMITTED = {xid: 1000 * xid for xid in range(1, 6)}


def check(*listeners):
    receipts = [(listener, xid, COMMITTED[xid] + 50) for listener, xids in enumerate(listeners) for xid in xids]
    result = check_order(receipts, COMMITTED, 5 * len(listeners), wall_clock_elapsed)
    return result.out_of_order, result.lost, result.duplicated


def test_each_fault_is_seen_and_told_apart():
    assert check([1, 2, 3, 4, 5], [1, 2, 3, 4, 5]) == (0, 0, 0)
    assert check([1, 3, 2, 4, 5]) == (1, 0, 0)
    assert check([1, 2, 4, 5]) == (0, 1, 0)
    assert check([1, 2, 2, 4, 5]) == (0, 1, 1)


@given(st.permutations([1, 2, 3, 4, 5]))
def test_only_commit_order_passes(order):
    assert (check(order)[0] == 0) == (order == sorted(order))


def test_latency_runs_from_commit_to_receipt():
    assert check_order([(0, 1, 1250)], COMMITTED, 1, wall_clock_elapsed).latency.buckets == [(250, 251, 1)]
