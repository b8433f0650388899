"""When `--gate` and `--precision` stop a run, and what the gate then answers. The blocks are made up."""

import itertools
import json
import math

import numpy as np
import pytest
from scipy import stats
from support.collect import workbench
from support.made_up_runs import add_blocks, block_of, made_up_run, run_in_memory, steady
from support.programs import pgdrill

from pgdrill.benchmark.comparison.blocks import Blocks
from pgdrill.benchmark.verdicts.gate import Goal, gate_decisions
from pgdrill.runs.schema import Conditions

LIMIT, MAX_BLOCKS = 0.05, 80


def answers(truth, runs):
    """How each run ends, and after how many blocks. The machine drifts by 15%, and a side by 2% with outliers."""
    chance, goal = np.random.default_rng(1), Goal("tps", gate=LIMIT)
    for _ in range(runs):
        speeds = np.exp(0.15 * chance.standard_normal((MAX_BLOCKS, 1)) + 0.02 * chance.standard_t(5, (MAX_BLOCKS, 2)))
        run = run_in_memory()
        for number, (stock, nolock) in enumerate((1e6 * speeds * [1, truth]).round().tolist()):
            run.measurements[str(number)] = block_of(number, "s", {"stock": stock, "nolock": nolock})
            _, enough = goal.status(run, "s", {})
            if enough:
                break
        [decision] = gate_decisions(goal.compare(run), "tps", LIMIT)
        yield decision.answer, len(run.measurements)


@pytest.mark.slow
def test_at_the_limit_itself_either_answer_comes_at_most_one_time_in_twenty():
    outcomes = [answer for answer, _ in answers(1 - LIMIT, 400)]
    assert max(outcomes.count("worse"), outcomes.count("passes")) <= 0.05 * len(outcomes)


@pytest.mark.parametrize(("truth", "right", "blocks"), [(1, "passes", 10), (0.85, "worse", 6)])
def test_a_clear_case_is_decided_rightly_and_soon(truth, right, blocks):
    outcomes, taken = zip(*answers(truth, 300), strict=True)
    assert set(outcomes) == {right}
    assert np.median(taken) <= blocks


@pytest.fixture
def collect(tmp_path, monkeypatch):
    """`pgdrill collect`, in whose blocks the tps of build b is 3% below and above `ratio` times a's, by turns.

    Returns what it printed, and how many blocks each scenario took.
    """

    def run(ratio, *arguments, status=0, points=None):
        """`points` gives the number of points of any scenario that has several."""

        def take(blocks, number):
            name, rates = blocks.workload.scenario.name, {"a": 10_000, "b": round(10_000 * ratio_in(number, ratio))}
            for point in range((points or {}).get(name, 1)):
                block = block_of(number, name, rates)
                for side in block.sides:
                    side.cell.params = {"point": str(point)} if point else {}
                blocks.writer.add(f"{name}.{point}.block-{number}", block)

        monkeypatch.setattr(Blocks, "take", take)
        with workbench(tmp_path) as bench:
            done = bench.collect(*arguments, "--format=json", builds="ab", time=120, status=status)
        return done, [comparison["blocks"] for comparison in json.loads(done.stdout)["comparisons"]]

    return run


def ratio_in(block, ratio):
    return ratio * (1.03 if block % 2 else 0.97)


def interval_after(blocks, ratio, allowance):
    """By SciPy, with the 5% shared among so many comparisons."""
    logs = [math.log(ratio_in(block, ratio)) for block in range(blocks)]
    return np.exp(stats.ttest_1samp(logs, 0).confidence_interval(1 - 0.05 / allowance))


@pytest.mark.server
@pytest.mark.parametrize("points", [{"1x1": 1}, {"1x1": 1, "100x1": 1, "1x100": 1}, {"1x1": 1, "100x1": 19}])
def test_a_gate_allows_for_its_nine_interim_analyses_and_for_every_point_of_every_scenario(collect, points):
    def blocks_needed(allowance):
        return next(blocks for blocks in itertools.count(3) if interval_after(blocks, 1, allowance)[0] > 1 - LIMIT)

    assert blocks_needed(1) < blocks_needed(3) < blocks_needed(9) < blocks_needed(27) < blocks_needed(180)
    done, blocks = collect(1, *points, "--gate=5", points=points)
    assert blocks == [blocks_needed(9 * sum(points.values()))] * sum(points.values())
    assert "b on 1x1 passes: it is not 5% slower than a" in done.stderr


@pytest.mark.server
def test_a_gate_stops_and_fails_once_a_build_is_known_to_be_worse(collect):
    needed = next(blocks for blocks in itertools.count(3) if interval_after(blocks, 0.8, 9)[1] < 1 - LIMIT)
    done, blocks = collect(0.8, "1x1", "--gate=5", status=1)
    assert blocks == [needed]
    assert "b on 1x1 is 20.0% slower than a" in done.stderr


@pytest.mark.server
@pytest.mark.parametrize("percent", [2, 50])
def test_precision_stops_once_it_is_reached_but_not_before_six_blocks(collect, percent):
    def is_precise(blocks):
        low, high = interval_after(blocks, 1, allowance=1)
        return math.sqrt(high / low) <= 1 + percent / 100

    _, blocks = collect(1, "1x1", f"--precision={percent}")
    assert blocks == [next(filter(is_precise, itertools.count(6)))]


def costlier(path, throttled):
    """The same tps for a third more CPU time."""
    rates = [1000, 1010, 990, 1005]
    with made_up_run(path) as writer:
        loads = {"stock": steady(*rates, cpu_us=90), "nolock": steady(*rates, cpu_us=120)}
        for load in (load for side in loads.values() for load in side):
            load.latency_ms = 1
        add_blocks(writer, "s", {}, loads)
        for name, block in list(writer.run.measurements.items()):
            for side in block.sides:
                side.conditions = Conditions(throttled=throttled)
            writer.add(name, block)
    return path


@pytest.mark.parametrize(
    ("throttled", "metric", "status"), [(False, "tps", 0), (False, "latency", 0), (False, "cpu", 1), (True, "tps", 1)]
)
def test_the_gate_goes_by_its_metric_and_never_by_a_throttled_tps(tmp_path, throttled, metric, status):
    done = pgdrill(
        "compare", costlier(tmp_path / "run", throttled), "--fail-if-slower=5", "--metric", metric, status=status
    )
    assert ("33.3% worse in CPU time" in done.stderr) == bool(status)


def test_a_gate_on_what_was_not_measured_does_not_pass(tmp_path):
    done = pgdrill(
        "compare", costlier(tmp_path / "run", False), "--fail-if-slower=5", "--metric=delivery_p99", status=1
    )
    assert "cannot judge" in done.stderr
