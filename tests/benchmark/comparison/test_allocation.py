"""Which workload gets the next block, and what that does to the error rate. The blocks are made up."""

from types import SimpleNamespace

import numpy as np
import pytest
from support.made_up_runs import block_of, run_in_memory

from pgdrill.benchmark.comparison.allocation import Standing, next_workload, standing
from pgdrill.benchmark.verdicts.comparisons import compare_builds
from pgdrill.runs.loads import histogram
from pgdrill.runs.schema import TransactionTimes

SHARE, FIRST_BLOCKS = 8, 4
# The standard deviation of a block's ratio, as on the five default scenarios.
NOISE = {"1x1": 0.003, "100x1": 0.018, "1x100": 0.008, "100x100": 0.042, "100x100-own": 0.034}


def simulate(chance, truths=None, may_end_early=False):
    """Return the comparisons of one run, by scenario."""
    run, taken = run_in_memory(), {name: [] for name in NOISE}

    def take(name):
        ratio = (truths or {}).get(name, 1) * np.exp(NOISE[name] * chance.standard_normal())
        taken[name].append(block_of(len(taken[name]), name, {"stock": 10**6, "nolock": round(10**6 * ratio)}))
        run.measurements[f"{name}.{len(taken[name])}"] = taken[name][-1]

    def standing_of(name):
        return standing(run, SimpleNamespace(scenario=SimpleNamespace(name=name), params={}), taken[name], "tps")

    for name in list(NOISE) * FIRST_BLOCKS:
        take(name)
    standings = list(map(standing_of, NOISE))
    while (index := next_workload(standings, SHARE, may_end_early=may_end_early)) is not None:
        take(list(NOISE)[index])
        standings[index] = standing_of(list(NOISE)[index])
    return {comparison.scenario: comparison for comparison in compare_builds(run, metric="tps")}


def test_the_noisy_scenarios_get_the_blocks_that_the_quiet_ones_do_not_need():
    chance = np.random.default_rng(1)
    runs = [simulate(chance) for _ in range(9)]
    assert all(sum(comparison.blocks for comparison in run.values()) == SHARE * len(NOISE) for run in runs)
    blocks = {name: np.median([run[name].blocks for run in runs]) for name in NOISE}
    assert blocks["1x1"] == FIRST_BLOCKS and blocks["100x100"] > 1.4 * SHARE


@pytest.mark.parametrize(("may_end_early", "quiet_blocks"), [(False, SHARE), (True, FIRST_BLOCKS)])
def test_once_all_are_decided_only_a_run_without_a_set_time_ends_early(may_end_early, quiet_blocks):
    run = simulate(np.random.default_rng(1), dict.fromkeys(NOISE, 1.2), may_end_early)
    assert (run["1x1"].blocks, run["100x100"].blocks) == (quiet_blocks, SHARE)


def test_a_workload_with_slow_blocks_gets_only_the_time_that_the_others_leave():
    quick = Standing(blocks=4, block_seconds=3, open_width=0, is_precise=True)
    slow = [Standing(blocks, block_seconds=12, open_width=0.5, is_precise=False) for blocks in (8, 9)]
    assert [next_workload([quick, other], SHARE, may_end_early=False) for other in slow] == [1, None]


@pytest.mark.parametrize(("longest", "is_open"), [((1, 1, 1, 1), False), ((100, 20, 300, 9), True)])
def test_a_stall_that_is_not_yet_certain_keeps_a_scenario_undecided(longest, is_open):
    run = run_in_memory()
    for number, factor in enumerate(longest):
        block = run.measurements[str(number)] = block_of(number, "s", {"stock": 10_000, "nolock": 10_000})
        for side, microseconds in zip(block.sides, (1000, 1000 * factor), strict=True):
            side.transaction_times = TransactionTimes(histogram([40]), microseconds)
    workload = SimpleNamespace(scenario=SimpleNamespace(name="s"), params={})
    found = standing(run, workload, list(run.measurements.values()), "tps")
    assert (found.is_unconfirmed, found.is_precise) == (is_open, not is_open)


@pytest.mark.slow
def test_a_build_is_called_different_from_itself_in_at_most_one_run_of_twenty():
    chance = np.random.default_rng(1)
    runs = [simulate(chance, may_end_early=True).values() for _ in range(400)]
    alarms = sum(any(comparison.verdict in ("faster", "slower") for comparison in run) for run in runs)
    assert alarms <= 0.05 * len(runs)
