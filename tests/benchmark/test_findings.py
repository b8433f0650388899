"""What limits each shipped load, and where its time goes, on recordings."""

import json

import pytest
from support.collect import ids
from support.profiles import folded_weight
from support.programs import pgdrill
from support.recordings import results_of


@pytest.fixture
def result_of(recorded):
    def find(name, build=None):
        return next(result for result in results_of(recorded(name)) if build in (None, result["build"]))

    return find


@pytest.mark.parametrize(
    ("name", "build", "expected"),
    [
        ("1x1", "stock", []),
        ("100x1", "stock", ["commit-lock"]),
        ("100x1", "nolock", []),
        ("1x100", "stock", ["fan-out"]),
        ("100x100-own", "stock", ["commit-lock", "wasted-wakeups", "fan-out"]),
        ("insert-notify", "stock", ["commit-lock", "fsync-under-lock"]),
        ("insert-notify", "nolock", []),
        ("bulky-commits", "stock", ["commit-lock", "fsync-under-lock"]),
        ("reading-once-a-second", "stock", ["slow-listener"]),
    ],
)
def test_findings_follow_the_measurements(result_of, name, build, expected):
    result = result_of(name, build)
    assert ids(result["findings"]) == expected
    assert result["delivery"]["received"] == result["delivery"]["expected"]


def test_signals_per_notify(result_of):
    assert 95 <= round(result_of("1x100")["per_notify"]["sigusr1_sent"], 1) <= 100  # autovacuum sends the odd one
    assert 0.9 <= round(result_of("1x1")["per_notify"]["sigusr1_sent"], 2) <= 1
    assert 0.7 <= result_of("100x1", "stock")["kill_by_cause"]["lock_handoff"] <= 1.2
    assert result_of("100x1", "nolock")["kill_by_cause"]["lock_handoff"] < 0.1


def test_wasted_wakeups(result_of):
    own, shared = (result_of(name)["per_notify"] for name in ("100x100-own", "1x100"))
    assert own["wasted_wakeups"] > 0.8 * own["wakeups"]
    assert shared["wasted_wakeups"] < 0.05 * shared["wakeups"]


def test_call_paths(recorded, tmp_path):
    def share(name, build, *frames):
        folded = tmp_path / f"{name}.{build}.folded"
        pgdrill("fold", recorded(name), "--build", build, "--out", folded)
        return folded_weight(folded, *frames) / folded_weight(folded)

    assert share("1x100", "stock", "AtCommit_Notify", "SignalBackends", "kill") > 0.08
    assert share("100x1", "stock", "ProcLockWakeup", "kill") > 0.01
    assert share("100x1", "nolock", "ProcLockWakeup", "kill") == 0


def test_nolock_is_faster_and_the_mail_says_why(recorded, tmp_path):
    [comparison] = json.loads(pgdrill("compare", recorded("100x1"), "--format", "json").stdout)["comparisons"]
    assert comparison["verdict"] == "faster"
    mail = pgdrill("share", recorded("100x1"), "--out", tmp_path).stdout
    assert "LockSharedObject" in mail.partition("What changed most on mine")[2]


def test_a_slow_listener_does_not_delay_the_others(result_of):
    prompt, slow = result_of("one-slow-of-eleven")["delivery"]["groups"]
    assert prompt["latency"]["p50_us"] < 50_000 < slow["latency"]["p50_us"] < 300_000


def stages(result, figure):
    return {stage["name"]: stage[figure] for stage in result["journey"]["stages"]}


@pytest.mark.parametrize("name", ["journey-1x100", "journey-100x1"])
def test_the_stages_of_a_journey_and_the_states_of_the_lock_add_up(result_of, name):
    result = result_of(name)
    journey, lock = result["journey"], result["waits"]["lock_time"]
    assert sum(stages(result, "mean_us").values()) == pytest.approx(journey["total_us"], rel=0.1)
    assert journey["unmatched"] < 0.1 * journey["followed"]
    assert lock["held"] + lock["handing_on"] + lock["idle"] == pytest.approx(lock["window"], rel=0.03)


def test_the_longest_stage_is_what_limits_the_load(result_of):
    fan_out, crowd = (stages(result_of(name), "p50_us") for name in ("journey-1x100", "journey-100x1"))
    assert max(crowd, key=crowd.get) == "waiting for the commit lock"
    assert fan_out["the signal loop"] > 10 * fan_out["waiting for the commit lock"]
    lock = result_of("journey-100x1")["waits"]["lock_time"]
    assert lock["handing_on"] > lock["idle"]


def test_locks_and_their_callers_are_listed_with_the_most_time_first(result_of):
    locks = result_of("journey-1x100")["locks"]
    [queue_lock] = [lock for lock in locks if lock["name"] == "NotifyQueue"]
    for rows in (locks, queue_lock["callers"]):
        times = [row["wait_us"] + row["hold_us"] for row in rows]
        assert len(times) > 2 and times == sorted(times, reverse=True)
