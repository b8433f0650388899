"""A wait that goes on during a pause is found out, and the load then takes long turns."""

import heapq

import numpy as np
import pytest
from support.collect import order_of_turns

from pgdrill.benchmark.loads.pause_check import Distortion, PausedLoad, pause_distortion
from pgdrill.instruments.registry import open_run

LEAD, TURN, TURNS = 0.002, 0.025, 60


def paused_load(clients, work, wait, seed):
    """Simulates clients whose transactions work for `work()` of running time, and then wait for `wait()` by the clock.

    The load pauses for none, one or two turns between its own, as it does beside one other build.
    """
    rng = np.random.default_rng(seed)
    leads = LEAD * rng.uniform(0.5, 1.5, TURNS)
    running = np.append(0, np.cumsum(leads + TURN))
    paused = np.cumsum((LEAD + TURN) * rng.choice([0.01, 1, 1, 2], TURNS))
    running_edges = np.column_stack([running[:-1], running[1:]]).ravel()
    clock_edges = running_edges + paused.repeat(2)

    def after_waiting(start, seconds):
        return np.interp(np.interp(start, running_edges, clock_edges) + seconds, clock_edges, running_edges)

    starts, ends, due, worked = [], [], [0.0] * clients, []
    while (start := heapq.heappop(due)) < running[-1]:
        worked.append(work(rng))
        end = after_waiting(start + worked[-1], wait(rng)) + 1e-5
        starts.append(start)
        ends.append(end)
        heapq.heappush(due, end)
    turns = np.column_stack([running[:-1] + leads, running[1:]])
    return PausedLoad(np.array(starts), np.array(ends), turns, clients, cores=sum(worked) / running[-1])


def about(seconds):
    return lambda rng: seconds * rng.uniform(0.9, 1.1)


def rarely(share, seconds):
    return lambda rng: seconds if rng.random() < share else 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("clients", "work", "wait", "matters"),
    [
        (1, about(0.0002), about(0), False),
        (100, lambda rng: rng.gamma(4, 0.003), about(0), False),
        (1, about(0.0002), about(0.0003), False),
        (1, about(0.0002), about(0.022), True),
        (1, about(0.0002), about(0.036), True),
        (100, about(0.001), about(0.02), True),
        (1, about(0.0002), rarely(0.001, 0.1), True),
        (4, about(0.0005), rarely(0.004, 0.05), True),
    ],
    ids=["cpu", "queue", "fast-disk", "22-ms", "36-ms", "all-sleep", "rare-stall", "some-stall"],
)
def test_only_long_waits_by_the_clock_matter(clients, work, wait, matters, seed):
    assert bool(pause_distortion(paused_load(clients, work, wait, seed), steal=0)) == matters


def test_bursts_in_a_few_turns_are_not_taken_for_a_pattern():
    """Many clients get only three turns in a block, and their transactions end in bursts at random points."""
    rng, turns = np.random.default_rng(0), np.array([(0, 0.5), (0.5, 1), (1, 1.5)])
    alarms = []
    for _ in range(1000):
        ends = rng.uniform(0, 1.5, 12).repeat(100)
        if alarm := pause_distortion(PausedLoad(ends - 0.1, ends, turns, clients=100, cores=1.8), steal=0):
            alarms.append(alarm)
    assert 0 < len(alarms) <= 20
    assert all(alarm.may_be_chance for alarm in alarms)


def test_a_stall_that_the_hypervisor_explains_does_not_matter():
    load = paused_load(1, about(0.0002), rarely(0.0005, 0.06), seed=1)
    stall = Distortion("some transactions stall, and a stall may go on during a pause", may_be_chance=False)
    assert pause_distortion(load, steal=0) == stall
    assert pause_distortion(load, steal=0.09) != stall


@pytest.mark.server
@pytest.mark.parametrize("sql", ["SELECT pg_sleep(0.03);", "SELECT 1;\n\\sleep 30 ms"], ids=["server", "client"])
def test_a_load_that_sleeps_moves_to_long_turns(bench, sql):
    """benchmarks/pauses.py holds such verdicts against plain pgbench."""
    scenario = bench.scenario('measure pgbench -n -c 4 -f "$HERE/load.sql"\n', load=sql)
    for result in bench.results(scenario, builds="ab", time=1, check_pauses=True):
        conditions = result["conditions"]
        assert (conditions["method"], conditions["long_turns"]) == ("steady", True)
        assert 0 < result["tps"]["mean"] <= 4 * (1 / 0.03 + 2), "each turn of 0.5 s may cut one transaction"
    assert sorted(order_of_turns(bench.out, "mine.block-0")) == ["a", "b"]
    assert "long steady turns, because" in " ".join((bench.out / "summary.txt").read_text().split())


STALL, PATTERN = Distortion("it stalled"), Distortion("it waits", may_be_chance=True)


@pytest.mark.server
@pytest.mark.parametrize(
    ("builds", "checks", "reason"),
    [
        ("a", [None, STALL], "it stalled"),
        ("a", [None, PATTERN, None], ""),
        ("a", [PATTERN, None, PATTERN], "it waits"),
        ("ab", [PATTERN, PATTERN], "it waits"),
    ],
    ids=["one-stall", "one-pattern", "a-pattern-in-two-blocks", "a-pattern-in-two-builds"],
)
def test_a_stall_or_a_second_pattern_moves_all_blocks_to_long_turns(bench, monkeypatch, builds, checks, reason):
    """The run has two blocks, and checks each build's turns whenever it takes one in short turns."""
    remaining = list(checks)
    monkeypatch.setattr("pgdrill.benchmark.loads.steady.pause_distortion", lambda load, steal: remaining.pop(0))
    done = bench.collect("1x1", builds=builds, check_pauses=True)
    blocks = open_run(bench.out).measurements.values()
    assert [side.conditions.reason for block in blocks for side in block.sides] == [reason] * 2 * len(builds)
    assert not remaining, done.stderr


@pytest.mark.server
def test_progress_counts_a_block_that_is_taken_again_once(bench, monkeypatch):
    checks, tasks = iter([None, STALL]), []
    monkeypatch.setattr("pgdrill.benchmark.loads.steady.pause_distortion", lambda load, steal: next(checks))
    monkeypatch.setattr("pgdrill.system.progress._plain_printer", lambda: tasks.append)
    bench.collect("1x1", check_pauses=True)
    measuring = next(task for task in tasks if task.title.startswith("Measuring"))
    assert measuring.done == pytest.approx(measuring.total)
