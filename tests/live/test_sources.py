"""Findings name what sends, and advice about listeners that are gone or mistaken does not remove the NOTIFY."""

import json
import re

import pytest
from support.programs import pgdrill
from support.recordings import drop_readings, edit_readings, results_of, unpack

PROBED = ("traffic", "deliveries", "reactions")
SOURCES = [
    ("pileup", "commit-lock", "trigger", "tell", "tokens", 'DISABLE TRIGGER "tell"'),
    ("pileup", "nobody-listens", "trigger", "tell", "tokens", 'ENABLE TRIGGER "tell"'),
    ("storm", "notify-storm", "trigger", "tell", "items", "FOR EACH STATEMENT"),
    ("crashed-worker", "commit-lock", "trigger", "tell", "tokens", "outbox"),
    ("long-payloads", "notify-errors", "trigger", "tell", "tickets", 'NEW."id"::text'),
    ("herd", "thundering-herd", "function", "add_job", "", 'LISTEN "ready"'),
    ("wrong-case", "channel-mismatch", "trigger", "tell", "orders", 'LISTEN "OrderEvents"'),
    ("wrong-database", "channel-mismatch", "statement", "NOTIFY ordered", "", ""),
]


def findings_of(run):
    [result] = results_of(run)
    return {finding["id"]: finding for finding in result["findings"]}


@pytest.mark.parametrize(("name", "finding_id", "kind", "source", "table", "sql"), SOURCES)
def test_the_source_is_named_with_its_sql(recorded, name, finding_id, kind, source, table, sql):
    finding = findings_of(recorded(name))[finding_id]
    assert [(found["kind"], found["name"], found["table"]) for found in finding["sources"]] == [(kind, source, table)]
    assert source in finding["text"] and sql in "".join(finding["sql"])


def test_sql_that_two_findings_share_is_printed_once(recorded):
    text = pgdrill("summary", recorded("pileup"), "--table", "findings").stdout
    assert text.count('\n    ALTER TABLE "public"."tokens" DISABLE TRIGGER "tell";\n') == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("herd", "thundering-herd"),
        ("leak", "listener-leak"),
        ("flapping", "listener-flapping"),
        ("crashed-worker", "listener-gone"),
        ("full-queue", "notify-errors"),
        ("wrong-case", "channel-mismatch"),
        ("wrong-database", "channel-mismatch"),
        ("visitors", None),
        ("replies", None),
        ("shutdown", None),
        ("finished-listener", None),
        ("listeners-beside-reads", None),
    ],
)
def test_what_a_watch_finds_without_probes(tmp_path, name, expected):
    drop_readings(run := unpack(name, tmp_path), *PROBED)
    harmful = [key for key, finding in findings_of(run).items() if finding["severity"] != "info"]
    assert expected in harmful if expected else not harmful


@pytest.mark.parametrize("dropped", [(), PROBED], ids=["probes", "samples"])
@pytest.mark.parametrize("name", ["crashed-worker", "wrong-case"])
def test_a_notify_that_somebody_wants_is_not_to_be_dropped(tmp_path, name, dropped):
    drop_readings(run := unpack(name, tmp_path), *dropped)
    findings = findings_of(run)
    assert "nobody-listens" not in findings
    assert not any("drop the trigger" in finding["text"] for finding in findings.values())


@pytest.mark.parametrize("name", ["herd", "pooled-herd"])
def test_a_herds_queries_are_counted_as_its_cost(recorded, name):
    """Twenty workers were started, and nearly all that the server did was for them."""
    summary = json.loads(pgdrill("summary", recorded(name), "--format", "json").stdout)
    text = findings_of(recorded(name))["thundering-herd"]["text"]
    statements, percent = map(int, re.search(r"run (\d+) statements.* take (\d+)% of a core", text).groups())
    assert statements == pytest.approx(20, abs=1)
    assert percent / 100 == pytest.approx(summary["live"]["rates"]["cores"], rel=0.3)
    if name == "herd":
        [result] = summary["results"]
        cores = result["per_notify"]["cpu_us"] * result["notifications_per_second"] / 1e6
        assert cores == pytest.approx(summary["live"]["rates"]["cores"], rel=0.3)


@pytest.mark.parametrize("dropped", [(), PROBED], ids=["probes", "samples"])
def test_a_flapping_listener_misses_the_quarter_for_which_it_is_away(tmp_path, dropped):
    drop_readings(run := unpack("flapping", tmp_path), *dropped)
    text = findings_of(run)["listener-flapping"]["text"]
    assert float(re.search(r"each time after about (\S+) s", text)[1]) == pytest.approx(1.5, abs=0.15)
    assert int(re.search(r"(\d+)%", text)[1]) == pytest.approx(25, abs=6)


def test_one_call_in_ten_fails(recorded):
    assert "failed (10%)" in findings_of(recorded("long-payloads"))["notify-errors"]["text"]


def test_a_full_queue_follows_from_its_stalled_listener(recorded):
    cause, effect, *_ = findings_of(recorded("full-queue")).values()
    assert (cause["id"], cause["severity"], cause["channels"]) == ("stalled-listener", "critical", ["paid"])
    assert (effect["id"], effect["severity"], effect["amplifies"]) == ("notify-errors", "critical", "stalled-listener")
    assert '"exporter"' in effect["text"]


def test_a_hoard_is_counted(recorded):
    finding = findings_of(recorded("hoard"))["channel-hoard"]
    assert finding["severity"] == "info" and "5,000 channels" in finding["text"] and '"presence"' in finding["text"]


def test_calls_that_were_rolled_back_do_not_count_as_missed(tmp_path):
    def roll_back_half_as_many_more(traffic):
        for sent in traffic["sent"]:
            sent[2] += sent[2] // 2

    edit_readings(run := unpack("flapping", tmp_path), "traffic", roll_back_half_as_many_more)
    text = findings_of(run)["listener-flapping"]["text"]
    assert int(re.search(r"(\d+)%", text)[1]) == pytest.approx(25, abs=6)


def test_a_queue_that_is_nearly_full_makes_no_commit_fail(tmp_path):
    """Transactions abort there too, for other reasons."""

    def leave_room(reading):
        for sample in reading["samples"]:
            sample["queue_usage"] = sample["queue_usage"] and 0.99

    drop_readings(run := unpack("full-queue", tmp_path), *PROBED)
    edit_readings(run, "wait-events", leave_room)
    assert "notify-errors" not in findings_of(run)


def test_sql_alone_does_not_know_that_a_channel_has_no_listener(tmp_path):
    def by_sql_alone(name):
        drop_readings(run := unpack(name, tmp_path), *PROBED)
        edit_readings(run, "sessions", lambda reading: reading.update(all_listeners_known=False))
        return findings_of(run)

    assert "channel-mismatch" not in by_sql_alone("wrong-database")
    assert "as far as SQL can show" in by_sql_alone("crashed-worker")["listener-gone"]["text"]
