"""How much of its nearest limit a server uses. benchmarks/headroom.py holds the ceiling against plain pgbench."""

import random

import msgspec
import pytest
from support.attach import readings
from support.programs import pgdrill
from support.recordings import drop_readings, edit_readings, results_of, unpack

from pgdrill.instruments.waits.readings import CommitLock, WaitEvents


def headroom_of(run):
    [result] = results_of(run)
    return result["headroom"]


@pytest.mark.parametrize(
    ("name", "limit"), [("pileup", "commit-lock"), ("cpu-quota", "cpu"), ("neighbour", "cpu"), ("slow-disk", "disk")]
)
def test_a_saturated_server_is_at_its_ceiling(recorded, name, limit):
    [result] = results_of(recorded(name))
    headroom = result["headroom"]
    assert (headroom["limit"], headroom["used"]) == (limit, 1)
    assert headroom["ceiling"]["low"] < result["notifications_per_second"] < headroom["ceiling"]["high"]
    assert headroom["ceiling"]["high"] < 1.25 * headroom["ceiling"]["low"]


def test_a_queue_that_ended_before_the_lock_was_timed_still_counts(recorded, tmp_path):
    """For the last fifth of its samples, the starved server is given the calm and the lock's times of a healthy one."""
    [healthy] = readings(recorded("bursty-listener"), CommitLock)
    run = unpack("neighbour", tmp_path)
    times = [sample.at for reading in readings(run, WaitEvents) for sample in reading.samples]
    calm = set(times[-len(times) // 5 :])

    def end_queue(reading):
        for sample in reading["samples"]:
            sample["lock_waiters"] = 0 if sample["at"] in calm else 10

    edit_readings(run, "wait-events", end_queue)
    edit_readings(run, "commit-lock", lambda reading: reading.update(msgspec.to_builtins(healthy)))
    assert headroom_of(run)["used"] == pytest.approx(0.8, abs=0.03)


def test_a_disks_limit_is_seen_before_any_session_waits(recorded):
    [result] = results_of(recorded("near-ceiling"))
    assert result["waits"]["lock_waiters"] < 0.5
    assert result["headroom"]["limit"] == "disk" and 0.8 < result["headroom"]["used"] < 1
    assert pgdrill("summary", recorded("near-ceiling")).stdout.startswith("This server is near its ceiling")


def test_full_cpus_are_not_the_ceiling_of_a_server_that_keeps_up(recorded):
    [result] = results_of(recorded("busy-host"))
    assert result["host"]["cpu_busy"] > 0.95 and result["headroom"]["used"] < 0.7


def test_a_slow_listener_is_past_its_limit(recorded):
    """It reads fewer than 200 a second, of 400."""
    headroom = headroom_of(recorded("slow-listener"))
    assert headroom["limit"] == "listeners" and headroom["used"] > 1.5
    assert headroom["ceiling"]["high"] < 300


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("slow-disk-without-trigger", "no commit notified"),
        ("hot-row", "other locks"),
        ("dead-standby", "hold the commit lock for long"),
        ("deaf-listener", "stalled"),
        ("idle-listeners-by-sql", "too little for samples"),
    ],
)
def test_there_is_no_figure_where_the_model_does_not_hold(recorded, name, reason):
    [result] = results_of(recorded(name))
    assert (result["headroom"]["used"], result["headroom"]["ceiling"]) == (None, {"low": None, "high": None})
    assert reason in result["not_measured"]["headroom"]


@pytest.mark.parametrize("use", [0.3, 0.6, 0.85])
def test_samples_alone_find_the_use_of_a_simulated_lock(tmp_path, use):
    """In a queue with random arrivals and holds, n sessions or more are present for use ** n of the time."""
    generator = random.Random(1)

    def simulate(reading):
        reading["samples"] = [
            sample | {"at": sample["at"] + n / 1e4} for sample in reading["samples"] for n in range(30)
        ]
        for sample in reading["samples"]:
            present = next(count for count in range(1000) if generator.random() >= use)
            sample["lock_waiters"] = max(0, present - 1)

    edit_readings(run := unpack("healthy", tmp_path), "wait-events", simulate)
    drop_readings(run, "commit-lock", "host")
    headroom = headroom_of(run)
    assert headroom["used_low"] < use < headroom["used_high"]
    assert headroom["used"] == pytest.approx(use, abs=0.05)


def test_a_scenario_has_the_same_keys(recorded):
    [result] = results_of(recorded("1x1"))
    assert result["headroom"]["used"] is None and result["host"]["pressure"]["cpu"] is None
