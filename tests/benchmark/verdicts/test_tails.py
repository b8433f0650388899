"""The percentiles of a transaction's latency, the longest transaction, and their verdicts."""

import json

import numpy as np
import pytest
from support.collect import workbench
from support.made_up_runs import block_of, made_up_run
from support.programs import pgdrill

from pgdrill.benchmark.loads.steady_results import times_in_turns
from pgdrill.benchmark.loads.turns import Turn
from pgdrill.runs.loads import histogram
from pgdrill.runs.schema import TransactionTimes

TAILS = ("latency_p99", "latency_p999", "latency_max")


def run_with_stalls(path, share, blocks=range(8), count=20_000):
    """In these blocks, this share of the second build's transactions stall for 100 ms."""
    chance = np.random.default_rng(1)
    with made_up_run(path) as writer:
        for number in range(8):
            block = block_of(number, "s", {"stock": count, "nolock": count})
            for side in block.sides:
                durations = chance.lognormal(np.log(400), 0.2, count)
                if side.cell.build == "nolock" and number in blocks:
                    durations[: round(share * count)] += 100_000
                side.transaction_times = TransactionTimes(histogram(durations), float(durations.max()))
            writer.add(f"block-{number}", block)
    return json.loads(pgdrill("summary", path, "--format", "json").stdout)


def worse_tails(summary):
    """Return those that are much worse. A few stalls also push the lower percentiles up a little."""
    metrics = summary["comparisons"][0]["metrics"]
    return [name for name in TAILS if metrics[name]["verdict"] == "worse" and metrics[name]["ratio"] > 2]


@pytest.mark.parametrize(("share", "worse"), [(0, ()), (0.0002, TAILS[2:]), (0.003, TAILS[1:]), (0.02, TAILS)])
def test_a_stall_is_worse_in_the_tails_that_it_reaches(tmp_path, share, worse):
    assert worse_tails(run_with_stalls(tmp_path / "run", share)) == list(worse)


def test_two_blocks_in_which_the_host_stalled_are_shown_but_give_no_verdict(tmp_path):
    summary = run_with_stalls(tmp_path / "run", 0.2, blocks=(2, 5))
    assert worse_tails(summary) == []
    assert summary["results"][1]["transaction_latency"]["max_us"] > 100_000


def test_a_percentile_needs_transactions_beyond_it(tmp_path):
    summary = run_with_stalls(tmp_path / "run", 0, count=100)
    latency = summary["results"][0]["transaction_latency"]
    assert latency["p99_us"] == pytest.approx(637, rel=0.1) and latency["p999_us"] is None
    assert "latency_p999" not in summary["comparisons"][0]["metrics"]


def test_a_gate_can_judge_a_tail(tmp_path):
    run_with_stalls(tmp_path / "run", 0.003)
    pgdrill("compare", tmp_path / "run", "--fail-if-slower=10", "--metric=latency_p99")
    pgdrill("compare", tmp_path / "run", "--fail-if-slower=10", "--metric=latency_p999", status=1)


def test_a_pause_is_no_part_of_a_transaction_and_what_it_held_up_is_in_no_percentile():
    turns = [Turn(1, 1.02), Turn(2, 2.02)]
    usual = [(start, start + 100) for first in (1e6, 2e6) for start in np.arange(first + 500, first + 19_900, 100)]
    held_up = (1.02e6 - 100, 2e6 + 500)
    times = times_in_turns(np.array([*usual, held_up, (0.9e6, 1e6 + 500)]), turns, turns)
    assert times.longest_us == pytest.approx(600)
    assert max(high for _, high, _ in times.latency.buckets) <= 101


@pytest.mark.parametrize("options", ["", "-R 200"])
def test_a_real_sleep_is_in_the_tail_and_not_in_the_median(tmp_path, options):
    sql = "SELECT pg_notify('channel_1', ''), CASE WHEN random() < 0.04 THEN pg_sleep(0.02) END;"
    with workbench(tmp_path) as bench:
        scenario = bench.scenario(f'listeners 1\nmeasure pgbench -n {options} -f "$HERE/load.sql"', load=sql)
        [result] = bench.results(scenario, time=2, check_pauses=True)
    latency = result["transaction_latency"]
    assert latency["p50_us"] < 20_000 <= latency["p99_us"] <= latency["max_us"]
