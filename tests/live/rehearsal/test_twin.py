"""What a twin is made from, on recordings whose true shape is known, and how it is held against its server."""

import json
import subprocess
from dataclasses import replace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.programs import pgdrill
from support.recordings import drop_readings, edit_readings, unpack

from pgdrill.errors import PgdrillError
from pgdrill.instruments.registry import open_run
from pgdrill.live.rehearsal import check
from pgdrill.live.rehearsal.fixes import choose_fixes
from pgdrill.live.rehearsal.observation import observe
from pgdrill.live.rehearsal.twin import Audience


@pytest.fixture(scope="module")
def observed(recorded):
    return lambda name: observe(open_run(recorded(name)))


def test_a_twin_has_the_shape_of_the_load(observed):
    twin = observed("varied").twin
    assert (twin.writers, twin.notifications, twin.payload_bytes, twin.round_trips) == (8, 3, 200, 5)
    assert twin.rate == pytest.approx(200, rel=0.1) and not twin.is_saturated
    assert 3 * twin.row_bytes == pytest.approx(1500, rel=0.35)
    assert twin.audience == Audience(
        channels=4, per_channel=2, idle=20, elsewhere=5, applications=3, receiving_applications=2
    )
    assert f"$(param flush {twin.flush_ms:g}ms)" in twin.script()


def test_a_pileup_is_at_its_ceiling_and_a_limit_on_the_disk_becomes_a_budget_of_flushes(observed):
    pileup, slow, near = (observed(name).twin for name in ("pileup", "slow-disk", "near-ceiling"))
    assert (pileup.is_saturated, pileup.writers, pileup.audience) == (True, 30, Audience())
    assert (slow.is_saturated, slow.writers, slow.flush_ms) == (True, 16, None)
    assert slow.flushes_per_second == pytest.approx(slow.rate, rel=0.05)
    assert not near.is_saturated and 380 < near.flushes_per_second < 500


def test_the_minute_before_an_incident_is_not_part_of_its_load(recorded, observed):
    run = open_run(recorded("pileup"))
    quiet = open_run(recorded("no-load")).measurements.values()
    history = {
        f"history.{number}": msgspec.structs.replace(capture, pass_name="history")
        for number, capture in enumerate(quiet)
    }
    run.measurements = history | run.measurements
    assert observe(run).twin == observed("pileup").twin


@pytest.mark.parametrize("name", ["varied", "pileup", "slow-disk", "storm", "hoard", "flapping", "wrong-database"])
def test_the_scenario_is_clean_bash_and_names_nothing_of_the_server(recorded, name):
    script = pgdrill("rehearse", recorded(name), "--print").stdout
    subprocess.run(["shellcheck", "--shell=bash", "-"], input=script, text=True, check=True)
    summary = json.loads(pgdrill("summary", recorded(name), "--format", "json").stdout)
    names = {application["application"] for application in summary["live"]["applications"]}
    names |= {channel["name"] for channel in summary["results"][0]["channels"]}
    assert names and not [name for name in names - {""} if name in script]


@given(st.text(max_size=12))
def test_a_setting_from_a_run_folder_is_a_plain_value_or_refused(recorded, value):
    run = open_run(recorded("wrong-database"))
    run.manifest.settings["max_wal_size"] = f"2GB{value}"
    if value:
        with pytest.raises(PgdrillError, match="damaged"):
            observe(run)
    else:
        assert "\nsetting max_wal_size=2GB\n" in observe(run).twin.script()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pileup-by-sql", "no probe counted the notifications"),
        ("no-load", "too few commits that notify"),
        ("wrong-case", "the time of a flush is not known"),
        ("hot-row", "no samples of the server's host"),
        ("rehearsal", "is a benchmark"),
    ],
)
def test_a_run_that_does_not_show_its_load_is_refused(recorded, tmp_path, name, cause):
    done = pgdrill("rehearse", recorded(name), "--out", tmp_path / "out", status=2 if name == "rehearsal" else 1)
    assert cause in done.stderr and not (tmp_path / "out").exists()


def test_a_lock_that_nobody_took_while_it_was_timed_gives_no_flush(tmp_path):
    run = unpack("varied", tmp_path)
    edit_readings(run, "commit-lock", lambda reading: reading.update(hold={"buckets": []}))
    assert "the time of a flush is not known" in pgdrill("rehearse", run, "--print", status=1).stderr


def test_deliveries_that_were_not_counted_are_not_taken_for_none(tmp_path):
    run = unpack("varied", tmp_path)
    drop_readings(run, "deliveries")
    assert "no probe counted the deliveries" in pgdrill("rehearse", run, "--print", status=1).stderr


def test_commits_that_write_and_do_not_flush_are_asynchronous(tmp_path):
    run = unpack("varied", tmp_path)
    edit_readings(run, "commit-lock", lambda reading: reading["delays"].update(flushes=0, flushing=0))
    twin = observe(open_run(run)).twin
    assert (twin.settings, twin.flush_ms) == ({"synchronous_commit": "off"}, None)
    assert "async-commit" in choose_fixes([], twin)[1]


def test_without_a_count_of_round_trips_a_twin_starts_with_one(tmp_path):
    run = unpack("varied", tmp_path)
    drop_readings(run, "wakeups")
    assert observe(open_run(run)).twin.round_trips == 1


@pytest.mark.parametrize(
    ("name", "fixes"),
    [
        ("varied", ["no-notify", "batch", "async-commit", "one-listener", "upgrade"]),
        ("pileup", ["no-notify", "batch", "async-commit", "upgrade"]),
        ("visitors", ["batch", "one-listener", "upgrade"]),
    ],
)
def test_only_the_fixes_that_apply_are_tried(observed, name, fixes):
    assert choose_fixes([], observed(name).twin)[0] == fixes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--try", "faster"], "there is no such fix"),
        (["--try", "one-listener"], "does not apply, because nobody listens"),
        (["--try", "batch", "--source", "release:18"], "--try must name upgrade"),
        (["--build", "nolock"], "expected an install prefix"),
    ],
)
def test_options_that_make_no_sense_are_explained(recorded, options, message):
    assert message in pgdrill("rehearse", recorded("pileup"), *options, status=2).stderr


def scaled(figures, **factors):
    return msgspec.structs.replace(figures, **{name: getattr(figures, name) * by for name, by in factors.items()})


def differing(observation, figures):
    return [item.quantity for item in check.compare(observation, figures) if item.agrees is False]


@pytest.mark.parametrize("quantity", ["commits_per_second", "cpu_us", "hold_us", "flush_us", "busy_writers", "cpus"])
def test_each_figure_can_fail_the_check(observed, quantity):
    pileup = observed("pileup")
    assert differing(pileup, scaled(pileup.figures, **{quantity: 1.2})) == []
    assert differing(pileup, scaled(pileup.figures, **{quantity: 2})) == [quantity]
    assert differing(pileup, scaled(pileup.figures, **{quantity: 0.1})) == ([] if quantity == "cpus" else [quantity])


def test_the_disk_is_adjusted_first_and_then_the_work(observed):
    pileup = observed("pileup")
    first, ceiling = pileup.twin, pileup.twin.rate
    assert check.adjusted(pileup, [(first, pileup.figures)], ceiling) == first

    too_quick = scaled(pileup.figures, flush_us=0.2, cpu_us=0.2)
    second = check.adjusted(pileup, [(first, too_quick)], ceiling)
    assert second == replace(first, uses_host_disk=False) and second.params == {}

    third = check.adjusted(pileup, [(first, too_quick), (second, scaled(pileup.figures, cpu_us=0.2))], ceiling)
    assert third.lookups > 0 and third == replace(second, lookups=third.lookups)


def test_a_rate_near_the_ceiling_of_the_twin_is_measured_as_a_ceiling(observed):
    varied = observed("varied")
    trials = [(varied.twin, varied.figures)]
    assert not check.adjusted(varied, trials, ceiling=2 * varied.twin.rate).is_saturated
    assert check.adjusted(varied, trials, ceiling=varied.twin.rate).is_saturated


def test_the_work_of_listeners_is_not_put_into_the_writers(observed):
    reading = observed("listeners-beside-reads")
    cheap = scaled(reading.figures, cpu_us=0.1)
    assert check.adjusted(reading, [(reading.twin, cheap)], ceiling=10_000) == reading.twin
    assert "a twin's listeners run none" in check.other_differences(reading, cheap)[0]


def test_a_pileup_that_the_twin_does_not_have_is_a_difference(observed):
    pileup = observed("pileup")
    assert check.other_differences(pileup, pileup.figures) == []
    assert "bursts" in check.other_differences(pileup, scaled(pileup.figures, queue_share=0.1))[0]


@pytest.mark.parametrize(
    ("name", "finding"),
    [("cpu-quota", "cpu-throttled"), ("herd", "thundering-herd"), ("crashed-worker", "listener-gone")],
)
def test_trouble_that_no_twin_has_is_a_difference_whatever_the_figures(observed, name, finding):
    observation = observed(name)
    assert finding in check.other_differences(observation, observation.figures)[0]
