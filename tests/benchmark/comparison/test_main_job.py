"""The main job on compiled builds, with every default pass. test_findings.py has what its figures lead to."""

import json

import pytest
from playwright.sync_api import expect
from support.collect import ids, workbench
from support.profiles import folded_weight, sampling_noise
from support.programs import pgdrill, pgdrill_process

pytestmark = [pytest.mark.compiles, pytest.mark.tracing]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with workbench(tmp_path_factory.mktemp("main")) as bench:
        pgdrill_process("collect", "1x100", "100x1", "--quick", "--allow-busy", "--out", bench.out, env=bench.env)
        bench.assert_nothing_is_left()
        yield bench.out.rename(bench.folder / "moved")


@pytest.fixture(scope="module")
def results(run):
    summary = json.loads(pgdrill("summary", run, "--format", "json").stdout)
    return {(result["scenario"], result["build"]): result for result in summary["results"]}


def test_signals_per_notify(results):
    """A listener that has already read a notification is spared its signal, and autovacuum sends the odd one."""
    assert 80 <= round(results["1x100", "stock"]["per_notify"]["sigusr1_sent"]) <= 100
    assert results["1x100", "stock"]["kill_by_cause"]["lock_handoff"] == 0


def test_only_the_build_with_the_commit_lock_hands_it_on(results):
    """How often it does depends on what else runs in the short window. test_findings.py has a quiet host's figure."""
    stock, nolock = results["100x1", "stock"], results["100x1", "nolock"]
    assert 0 < stock["waits"]["lock_handoff_kills"] <= stock["kill_by_cause"]["lock_handoff"] <= 1.2
    assert nolock["waits"]["lock_handoff_kills"] == 0
    assert nolock["kill_by_cause"]["lock_handoff"] < 0.1


def test_the_caller_of_a_libc_wrapper_is_in_the_profile(run):
    """With frame pointers alone, the stacks of kill() would lack SignalBackends, which is inlined too."""
    folded = run / "flamegraphs" / "1x100.stock.folded"
    called = folded_weight(folded, "notifier", "AtCommit_Notify", "SignalBackends", "kill")
    assert called > 0.8 * folded_weight(folded, "notifier", "kill") > 0


def test_every_cell_is_whole(run, results):
    assert results.keys() == {(scenario, build) for scenario in ("1x100", "100x1") for build in ("stock", "nolock")}
    for (scenario, build), result in results.items():
        assert result["delivery"]["received"] == result["delivery"]["expected"] > 0
        assert result["profile"]["lost_samples"] == 0
        assert result["profile"]["coverage"] > 1 - sampling_noise(result["profile"]["samples"])
        assert result["conditions"]["method"] == "steady"
        assert None not in result["per_notify"].values()
        assert result["not_measured"].keys() == {"locks pass", "journey pass"}
        assert not {"unnamed-frames", "broken-stacks", "missing-caller", "map-full"} & set(ids(result["warnings"]))
        for kind in ("txt", "svg"):
            assert "PostgresMain" in (run / "flamegraphs" / f"{scenario}.{build}.{kind}").read_text()
    assert (run / "report.html").stat().st_size < 5e6


def test_its_report_works_in_a_browser(run, visit):
    page = visit((run / "report.html").as_uri())
    expect(page.locator("#verdicts tbody").first).to_contain_text("nolock")
    page.fill("#search", "SignalBackends")
    expect(page.locator("#found")).to_contain_text("Matched")
