"""Receipts are matched with the transactions that sent them, by order alone."""

import random
import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgdrill.benchmark.loads.client.listeners import RECEIPT
from pgdrill.benchmark.loads.latency import sending_times
from pgdrill.benchmark.loads.transaction_log import read_log


def simulate(seed, clients, calls, lag, listeners=2, scatter=False):
    """Receipts, pgbench's log, and the true start of each receipt's transaction. Listener n lags by n times `lag`."""
    rng, lines, receipts = random.Random(seed), [], []
    pids = rng.sample(range(100, 999), clients)
    for client in range(clients):
        start = 10**6 + rng.randrange(500)
        for number in range(30):
            end = start + rng.randrange(100, 2000)
            lines.append(f"{client} {number} {end - start} 0 {end // 10**6} {end % 10**6}".encode())
            receivers = [rng.randrange(listeners)] if scatter else range(listeners)
            receipts += [(end - 10 + lag * listener, start, listener, pids[client]) for listener in receivers] * calls
            start = end
    array = np.array(sorted(receipts), RECEIPT)
    return array, read_log(lines), array["payload"]


@given(st.integers(0, 1000), st.integers(1, 8), st.integers(1, 3), st.sampled_from([0, 50, 10**6]))
def test_each_receipt_finds_its_transaction_however_far_its_listener_lags(seed, clients, calls, lag):
    receipts, log, truth = simulate(seed, clients, calls, lag)
    assert sending_times(receipts, log).tolist() == truth.tolist()


def test_random_channels_are_matched_only_while_the_order_is_sure():
    receipts, log, truth = simulate(1, 3, 1, 0, listeners=7, scatter=True)
    assert sending_times(receipts, log).tolist() == truth.tolist()
    assert sending_times(*simulate(1, 3, 1, 5000, listeners=7, scatter=True)[:2]) is None


def test_a_missing_receipt_gives_no_figure():
    receipts, log, _ = simulate(1, 3, 1, 0)
    assert sending_times(receipts[1:], log) is None


def test_a_transaction_that_pgbench_did_not_time_began_when_the_last_one_ended():
    log = read_log([b"0 1 40 0 1 100", b"0 2 0 0 1 170"])
    assert log.starts == [1_000_060, 1_000_100]


def test_at_a_fixed_rate_an_untimed_transaction_is_left_out():
    log = read_log([b"0 1 90 0 1 100 5", b"0 2 7 0 1 900 7", b"0 3 307 0 1 2000 7"], throttled=True)
    assert statistics.fmean(log.warm_latencies()) == pytest.approx(307)
