"""A stored reading that physics rules out is missing with a reason, and no real one is."""

import shutil

import pytest
from support.collect import ids
from support.programs import FIXTURES
from support.recordings import RECORDINGS, edit_readings, results_of, unpack

from pgdrill.instruments.registry import open_run

WRAPPED_NS = 2**64 - 4058
"""A difference of -4,058 ns, read as unsigned."""


@pytest.mark.parametrize("name", RECORDINGS)
def test_no_recorded_reading_breaks_its_bounds(tmp_path, name):
    run = open_run(unpack(name, tmp_path))
    assert run.measurements and "impossible-reading" not in str(run.measurements)


@pytest.mark.parametrize(
    ("tag", "change"),
    [
        ("off-cpu-profile", lambda reading: reading.update(asleep_seconds=WRAPPED_NS / 1e9)),
        ("cpu-profile", lambda reading: reading.update(sampled_seconds=3600)),
        ("commit-lock", lambda reading: reading["hold"].update(total_us=WRAPPED_NS / 1000)),
        ("commit-lock", lambda reading: reading["time"].update(idle=60)),
        ("run-queue", lambda reading: reading["delay"]["buckets"].append([2**53, 2**54, 1])),
        ("signals", lambda reading: reading["kills"][0].update(count=2**40)),
        ("signals", lambda reading: reading.update(kills=[])),
        ("wakeups", lambda reading: reading.update(wasted=reading["total"] + 1)),
    ],
)
def test_an_impossible_reading_is_missing_with_its_reason(tmp_path, tag, change):
    edit_readings(run := unpack("1x1", tmp_path), tag, change)
    [result] = results_of(run)
    assert "impossible" in result["not_measured"][tag] and "impossible-reading" in ids(result["warnings"])
    assert result["tps"]["mean"] > 0


def test_a_run_that_did_not_record_its_time_asleep_is_checked_by_its_stacks(tmp_path):
    run = shutil.copytree(FIXTURES / "runs" / "format-1-collect", tmp_path / "run")
    for path in run.glob("stacks/*off-cpu*"):
        path.write_text(f"{path.read_text()}other;main {WRAPPED_NS}\n")
    assert all("seconds asleep" in result["not_measured"]["off-cpu-profile"] for result in results_of(run))
