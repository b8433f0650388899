"""What limits a scenario, what fills the commit lock, and the screen that says so."""

import json

import pytest
from support.programs import pgdrill
from support.recordings import results_of, unpack

from pgdrill.instruments.registry import open_run
from pgdrill.output.summary import closing_text
from pgdrill.summaries import summarize
from pgdrill.tables import WIDTH, Format


def limits(run):
    return {result["build"]: result["limit"] for result in results_of(run)}


def gains(limit):
    return {gain["function"]: gain for gain in limit["gains"]}


def under_lock(run, build):
    printed = pgdrill("top", run, "--under-lock", "--build", build, "--limit", 0, "--format", "json").stdout
    return {row["function"]: row for row in json.loads(printed)["tables"][0]["rows"]}


def test_the_same_function_counts_under_the_lock_and_not_before_it(recorded):
    run = recorded("planted-work")
    assert under_lock(run, "under")["planted_work"]["total"] > 3
    assert "planted_work" not in under_lock(run, "before")
    [changed, *_] = json.loads(pgdrill("diff", run, "--under-lock", "--format", "json").stdout)["tables"][0]["rows"]
    assert (changed["function"], changed["verdict"]) == ("planted_work", "new")


def test_the_bound_holds_against_the_measured_gain(recorded):
    run = recorded("planted-work")
    by_build = limits(run)
    assert {limit["resource"] for limit in by_build.values()} == {"commit-lock"}
    assert "planted_work" not in gains(by_build["before"])
    [comparison, _] = json.loads(pgdrill("summary", run, "--format", "json").stdout)["comparisons"]
    measured = 1 / comparison["ratio"] - 1
    assert measured < gains(by_build["under"])["planted_work"]["max_gain"] < 2.5 * measured


def test_the_lock_is_busy_for_no_longer_than_an_untraced_transaction(recorded):
    run = recorded("planted-work")
    for result in results_of(run):
        rows = under_lock(run, result["build"])
        assert sum(row["self"] for row in rows.values()) == pytest.approx(1e6 / result["tps"]["mean"], rel=0.05)
        assert rows["lock hand-off"]["total_percent"] > 50


def test_a_standby_is_named_as_what_fills_the_lock(recorded):
    [result] = results_of(recorded("sync-standby"))
    assert result["limit"]["resource"] == "commit-lock" and result["limit"]["lock_held"] > 0.7
    assert under_lock(recorded("sync-standby"), "stock")["SyncRepWaitForLSN"]["total_percent"] > 15
    assert result["findings"][0]["id"] == "standby-under-lock"


def test_a_lone_client_is_not_limited_by_a_lock_that_it_never_waits_for(tmp_path):
    run = unpack("sync-standby", tmp_path)
    for path in run.glob("measurements/*block*.json"):
        path.write_text(path.read_text().replace('"clients":100', '"clients":1'))
    assert limits(run)["stock"]["lock_busy"] > 0.9 and limits(run)["stock"]["resource"] == "waits"


def test_the_cpus_are_not_blamed_for_a_busy_lock_whose_holder_was_not_followed(tmp_path):
    run = unpack("sync-standby", tmp_path)
    for path in run.glob("measurements/*.json"):
        measurement = json.loads(path.read_text().replace('"server_cpus":2', '"server_cpus":1'))
        if "lock-holder" in path.name:
            measurement["readings"] = []
        path.write_text(json.dumps(measurement))
    limit = limits(run)["stock"]
    assert limit["resource"] is None and "both busy" in limit["why_unknown"]


def test_where_the_cpus_limit_the_clients_count_too(recorded):
    [result] = results_of(recorded("busy-cpus"))
    limit = result["limit"]
    assert limit["resource"] == "cpu" and gains(limit)["AtCommit_Notify"]["mostly_in"] == "kill"
    assert sum(gain["share"] for gain in limit["gains"]) < 1
    for gain in limit["gains"]:
        assert gain["share"] < gain["us"] / result["per_notify"]["cpu_us"] and gain["share"] < gain["max_gain"]


def test_what_a_run_cannot_tell_is_missing_with_the_reason(recorded):
    run = recorded("100x1")
    assert (limits(run)["stock"]["resource"], limits(run)["stock"]["gains"]) == (None, [])
    assert "was not recorded" in pgdrill("top", run, "--under-lock", "--build", "stock", status=1).stderr
    assert "no session took" in pgdrill("top", run, "--under-lock", "--build", "nolock", status=1).stderr
    assert "needs a run folder" in pgdrill("top", run / "manifest.json", "--under-lock", status=2).stderr


def test_a_diff_under_the_lock_claims_no_number_of_samples(recorded):
    tables = json.loads(pgdrill("diff", recorded("planted-work"), "--under-lock", "--format", "json").stdout)["tables"]
    assert "under the commit lock" in tables[0]["title"] and "samples" not in tables[0]["title"]


def test_every_view_shows_the_hand_off(recorded):
    choice = [recorded("planted-work"), "--under-lock", "--build", "under"]
    for verb in ("tree", "flame", "fold"):
        printed = pgdrill(verb, *choice)
        assert "lock hand-off" in printed.stdout and "planted_work" in printed.stdout and "stacks" not in printed.stderr


def test_the_closing_screen_has_the_verdicts_the_limit_and_the_way_to_the_rest(recorded):
    run = open_run(recorded("planted-work"))
    lines = closing_text(run, summarize(run), Format.TEXT).splitlines()
    assert len(lines) <= 24 and max(len(line) for line in lines if str(run.path) not in line) <= WIDTH
    assert all(words in " ".join(lines) for words in ("slower", "the commit lock, 100% busy", "summary.txt"))


def test_the_mail_has_the_rows_of_the_bill_that_changed(recorded, tmp_path):
    mail = pgdrill("share", recorded("100x1"), "--out", tmp_path).stdout
    rows = mail.partition("What changed in the bill")[2].partition("The bills show")[0]
    assert "kill() to hand a lock on" in rows and "recvfrom" not in rows and "CPU" not in rows
