import json

import pytest
from support.collect import ids
from support.made_up_runs import add_blocks, made_up_run, steady
from support.programs import pgdrill

from pgdrill.runs.schema import Delivery

DRIFTING = [1000, 1400, 900, 1200, 800, 1100]
JITTER = [1.004, 0.997, 1.002, 0.995, 1.001, 1.003]


def run_with(path, factor, change=lambda manifest: None):
    with made_up_run(path) as writer:
        other = [round(rate * factor * jitter) for rate, jitter in zip(DRIFTING, JITTER, strict=True)]
        add_blocks(writer, "s", {}, {"stock": steady(*DRIFTING), "nolock": steady(*other)})
        for build in writer.run.manifest.builds:
            build.compiler, build.flags, build.assertions = "gcc", "-O2", False
        change(writer.run.manifest)
    return path


def comparisons(*paths):
    return json.loads(pgdrill("compare", *paths, "--format", "json").stdout)["comparisons"]


@pytest.mark.parametrize(("factor", "verdict"), [(1.05, "faster"), (0.95, "slower"), (1, "same")])
def test_a_small_difference_is_seen_through_large_drift(tmp_path, factor, verdict):
    [comparison] = comparisons(run_with(tmp_path / "run", factor))
    assert (comparison["verdict"], comparison["warnings"]) == (verdict, [])
    assert comparison["low"] < factor < comparison["high"]


@pytest.mark.parametrize(("factor", "status"), [(0.9, 1), (0.97, 0), (1.3, 0)])
def test_the_gate(tmp_path, factor, status):
    done = pgdrill("compare", run_with(tmp_path / "run", factor), "--fail-if-slower", "5", status=status)
    assert ("10.0% slower than stock" in done.stderr) == bool(status)


def test_the_gate_does_not_pass_on_part_of_a_run(tmp_path):
    path = run_with(tmp_path / "run", 1)
    (path / "measurements" / "block-5.json").unlink()
    assert "incomplete" in pgdrill("compare", path, "--fail-if-slower", "5", status=1).stderr


@pytest.mark.parametrize(("trait", "value"), [("arch", "aarch64"), ("compiler", "clang"), ("assertions", True)])
def test_unlike_builds_are_named_beside_the_verdict(tmp_path, trait, value):
    path = run_with(tmp_path / "run", 1.67, lambda manifest: setattr(manifest.builds[1], trait, value))
    assert "faster   unlike-builds" in pgdrill("compare", path).stdout


@pytest.mark.parametrize("build", ["stock", "nolock"])
@pytest.mark.parametrize(
    ("warning", "field", "value"),
    [
        ("listener-backlog", "delivery", Delivery(expected=100, received=100, received_at_end=42, drain_seconds=1)),
        ("saturated-client", "client_busy", 0.99),
    ],
)
def test_a_verdict_and_the_gate_carry_either_sides_doubts(tmp_path, build, warning, field, value):
    loads = {"stock": steady(*DRIFTING), "nolock": steady(*DRIFTING)}
    for load in loads[build]:
        setattr(load, field, value)
    with made_up_run(tmp_path) as writer:
        add_blocks(writer, "s", {}, loads)
    done = pgdrill("compare", tmp_path, "--fail-if-slower", "5", "--format", "json")
    assert warning in ids(json.loads(done.stdout)["comparisons"][0]["warnings"])
    assert f"[{warning}]: {build} on s" in done.stderr


def test_the_overview_agrees_with_itself_and_marks_an_unclear_ratio(tmp_path):
    """The second build has the lower tps, though the mean of the blocks' ratios is above 1."""
    with made_up_run(tmp_path) as writer:
        add_blocks(writer, "s", {}, {"stock": steady(30000, 8000, 9000), "nolock": steady(20000, 12000, 12000)})
    [overview] = json.loads(pgdrill("summary", tmp_path, "--table", "overview", "--format", "json").stdout)["tables"]
    stock, nolock = overview["rows"]
    assert nolock["ratio"] == pytest.approx(nolock["tps"] / stock["tps"])
    assert nolock["unclear"] == "?"


def test_separate_runs_and_hosts_are_named(tmp_path):
    second = run_with(tmp_path / "two", 3, lambda manifest: setattr(manifest.host, "id", "elsewhere"))
    stock, nolock = comparisons(run_with(tmp_path / "one", 1), second)
    assert (stock["verdict"], nolock["verdict"]) == ("unclear", "faster")
    assert ids(nolock["warnings"]) == ["separate-runs", "different-hosts"]
