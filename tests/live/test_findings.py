"""Each kind of trouble gets its own diagnosis, which names the application, and a healthy server gets none."""

import json
import pkgutil
from datetime import datetime

import pytest
from support.attach import readings
from support.programs import pgdrill
from support.recordings import CAUSES, RECORDINGS, edit_readings, results_of, unpack

from pgdrill.instruments.sessions.readings import Sessions
from pgdrill.live import findings

# The recording, the finding that comes first, the application behind it, one of its channels, and words of its fix.
TROUBLE = [
    ("pileup", "commit-lock", "vault", "rotated", "drop the trigger"),
    ("hundred-notifiers", "commit-lock", "crowd", "sold", "drop the trigger"),
    ("dead-standby", "standby-under-lock", "shop", None, "synchronous_standby_names"),
    ("storm", "notify-storm", "importer", "reindex", "once a statement"),
    ("forgotten-transaction", "stalled-listener", "forgetful", "quiet", "End its transaction"),
    ("deaf-listener", "stalled-listener", "deaf", "sold", "Have its client read"),
    ("slow-listener", "slow-listener", "indexer", "sold", "read at once"),
    ("busy-listener", "busy-listener", "worker", "jobs", "connection of its own"),
    ("idle-listeners", "wasted-wakeups", "gateway", "prices", "PostgreSQL 19 would help"),
    ("passing-backends", "wasted-wakeups", "gateway", None, "PostgreSQL 19 would help"),
    ("fan-out", "fan-out", "screen", "prices", "fan out in the application"),
    ("churn", "listen-churn", "poller", "replies", "LISTEN once"),
    ("pooled-listener", "pooled-listener", "web", "jobs", "session mode"),
    ("herd", "thundering-herd", "resizer", "ready", "Wake fewer workers"),
    ("pooled-herd", "thundering-herd", "resizer", "ready", "Wake fewer workers"),
    ("leak", "listener-leak", "settings", "changed", "reuse the earlier connection"),
    ("flapping", "listener-flapping", "ticker", "prices", "idle_session_timeout"),
    ("crashed-worker", "listener-gone", "mailer", "rotated", "Start the listener again"),
    ("long-payloads", "notify-errors", "helpdesk", "saved", "Send the row's key"),
    ("full-queue", "notify-errors", "checkout", "paid", "stalled-listener"),
    ("wrong-case", "channel-mismatch", "packer", "orderevents", "one spelling"),
    ("wrong-database", "channel-mismatch", "packer", "ordered", "to database postgres"),
    ("cpu-quota", "cpu-throttled", "shop", None, "Raise the quota"),
    ("heavy-queries", "heavy-queries", "reports", None, "Make those statements cheaper"),
    ("connection-storm", "connection-storm", "web", None, "Keep connections open"),
    ("checkpoints", "checkpoint-pressure", "loader", None, "Raise max_wal_size"),
    ("near-ceiling", "near-ceiling", "shop", "sold", "Raise the limit"),
    ("heavy-queries-by-sql", "heavy-queries", "reports", None, "compute_query_id"),
    ("connection-storm-by-sql", "connection-storm", "web", None, "Keep connections open"),
    ("pileup-by-sql", "commit-lock", "vault", None, "in one transaction"),
    ("dead-standby-by-sql", "standby-under-lock", "shop", None, "synchronous_standby_names"),
    ("deaf-listener-by-sql", "stalled-listener", "deaf", None, "Have its client read"),
    ("idle-listeners-by-sql", "wasted-wakeups", "gateway", "prices", "PostgreSQL 19 would help"),
    ("churn-by-sql", "listen-churn", "poller", None, "LISTEN once"),
]
TROUBLE_NAMES = [name for name, *_ in TROUBLE]
# What else does harm in a recording.
OTHER_HARMFUL = {
    "pileup": {"nobody-listens", "fsync-under-lock"},
    "hundred-notifiers": {"nobody-listens"},
    "forgotten-transaction": {"queue-filling"},
    "deaf-listener": {"queue-filling"},
    "slow-listener": {"queue-filling"},
    "crashed-worker": {"commit-lock", "fsync-under-lock"},
    "full-queue": {"stalled-listener", "queue-filling"},
    "pileup-by-sql": {"fsync-under-lock"},
    "deaf-listener-by-sql": {"queue-filling"},
}
OTHER_HARMFUL |= {name: {"commit-lock"} for name in CAUSES}
HEALTHY = ["healthy", "job-queue", "pool-in-session-mode", "hot-row", "pileup-without-trigger", "no-load"]
HEALTHY += ["bursty-listener", "busy-host", "slow-disk-without-trigger"]
HEALTHY += ["listeners-beside-reads", "visitors", "finished-listener", "replies", "shutdown", "hoard"]


@pytest.fixture
def result_of(recorded):
    def only_result(name):
        [result] = results_of(recorded(name))
        return result

    return only_result


def harmful(result):
    return {finding["id"]: finding for finding in result["findings"] if finding["severity"] != "info"}


def applications(finding):
    return {session["application"] for session in finding["sessions"]}


def test_every_finding_has_a_recording():
    modules = pkgutil.iter_modules(findings.__path__)
    shown = {expected for _, expected, *_ in TROUBLE}.union(CAUSES.values(), *OTHER_HARMFUL.values())
    shown.add("channel-hoard")  # It does no harm in its recording, which test_sources.py reads.
    assert shown == {module.name.replace("_", "-") for module in modules}


@pytest.mark.parametrize(("name", "expected", "application", "channel", "advice"), TROUBLE, ids=TROUBLE_NAMES)
def test_trouble_is_named_with_who_and_the_fix(result_of, name, expected, application, channel, advice):
    result = result_of(name)
    by_id = harmful(result)
    assert by_id.keys() == {expected, *OTHER_HARMFUL.get(name, ())}
    finding = by_id[expected]
    assert applications(finding) == {application} and f'"{application}"' in finding["text"]
    assert not channel or channel in finding["channels"]
    assert advice in finding["fix"]
    assert finding["start"] <= finding["end"]
    assert (result["notifications_per_second"] is None) == name.endswith("by-sql")


@pytest.mark.slow
@pytest.mark.tracing
@pytest.mark.parametrize(("name", "expected", "application"), [row[:3] for row in TROUBLE], ids=TROUBLE_NAMES)
def test_a_new_recording_of_the_trouble_names_the_same_application(tmp_path, name, expected, application):
    """How much harm it does depends on the host, so any severity will do."""
    RECORDINGS[name].record(tmp_path / "run")
    [result] = results_of(tmp_path / "run")
    assert [applications(finding) for finding in result["findings"] if finding["id"] == expected] == [{application}]


@pytest.mark.parametrize("name", HEALTHY)
def test_what_does_no_harm_is_no_more_than_info(recorded, result_of, name):
    result = result_of(name)
    assert not harmful(result)
    assert "PostgreSQL 19" not in json.dumps(result["findings"])
    assert pgdrill("summary", recorded(name)).stdout.startswith("NOTIFY is not this server's problem")


def test_a_listener_that_reads_in_bursts_and_keeps_up_is_not_the_limit(recorded, result_of):
    summary = json.loads(pgdrill("summary", recorded("bursty-listener"), "--format", "json").stdout)
    [indexer] = [row for row in summary["live"]["applications"] if row["application"] == "indexer"]
    assert indexer["waiting"]["Client/ClientWrite"] > 0.2
    assert result_of("bursty-listener")["headroom"]["used"] < 0.5


def test_wasted_wakeups_that_cost_little_are_noted(result_of):
    [finding] = result_of("job-queue")["findings"]
    assert (finding["id"], finding["severity"]) == ("wasted-wakeups", "info")


def test_a_server_with_no_load_has_no_finding_and_no_cost(result_of):
    result = result_of("no-load")
    assert (result["findings"], result["notifications_per_second"]) == ([], 0)
    assert set(result["per_notify"].values()) == {None}


def test_the_channel_that_nobody_listens_on_is_named(result_of):
    assert harmful(result_of("pileup"))["nobody-listens"]["channels"] == ["rotated"]


def test_a_filling_queue_is_attributed_to_the_listener_that_holds_it(result_of):
    assert applications(harmful(result_of("forgotten-transaction"))["queue-filling"]) == {"forgetful"}


def test_sql_alone_finds_a_held_queue_and_lists_who_may_hold_it(result_of):
    """Both sessions are in a transaction, and SQL cannot tell which of them listens."""
    by_id = harmful(result_of("forgotten-transaction-by-sql"))
    assert by_id.keys() == {"stalled-listener", "queue-filling"}
    assert "It may be" in by_id["stalled-listener"]["text"]
    assert applications(by_id["stalled-listener"]) == {"forgetful", "audit"}


def test_the_cpu_time_of_other_work_is_no_cost_of_a_notify(recorded):
    """Eight sessions that poll take most of the server's CPU time."""
    summary = json.loads(pgdrill("summary", recorded("churn"), "--format", "json").stdout)
    [result] = summary["results"]
    all_cpu_us = 1e6 * summary["live"]["rates"]["cores"] / result["notifications_per_second"]
    assert 0 < result["per_notify"]["cpu_us"] < all_cpu_us / 4


def test_the_bill_of_a_fan_out_is_mostly_the_listeners(result_of):
    result = result_of("fan-out")
    assert result["profile"]["coverage"] > 0.9
    assert result["bill"]["roles"]["listener"]["costs"]["cpu_us"] > result["per_notify"]["cpu_us"] / 2


def test_a_healthy_servers_rates_are_those_that_pgbench_was_given(result_of):
    result = result_of("healthy")
    [sold] = result["channels"]
    assert sold["notifies_per_second"] == pytest.approx(100, rel=0.15)
    assert sold["deliveries_per_second"] == pytest.approx(3 * sold["notifies_per_second"], rel=0.02)
    assert result["notifications_per_transaction"] == pytest.approx(1, abs=0.02)
    assert result["tps"]["mean"] == pytest.approx(100, rel=0.15)


def test_another_problem_is_named_instead(recorded):
    text = " ".join(pgdrill("summary", recorded("hot-row"), "--table", "findings").stdout.split())
    assert text.startswith("NOTIFY is not this server's problem")
    assert "Lock/tuple" in text and '"shop"' in text
    assert "The load" not in text


def test_a_burst_keeps_its_time_and_peak(recorded, result_of):
    """It lasted for two seconds from when its last session had connected, a time that the server itself gave."""
    sessions = [session for reading in readings(recorded("burst"), Sessions) for session in reading.sessions]
    began = max(session.started for session in sessions if session.who.application == "cron")
    result = result_of("burst")
    finding = harmful(result)["commit-lock"]
    assert applications(finding) == {"cron"}
    assert datetime.fromisoformat(finding["start"]).timestamp() == pytest.approx(began, abs=1)
    assert datetime.fromisoformat(finding["end"]).timestamp() == pytest.approx(began + 2, abs=1)
    output = pgdrill("summary", recorded("burst"), "--table", "live", "--format", "json").stdout
    table, *_ = json.loads(output)["tables"]
    assert max(row["commit_lock_waiters"] for row in table["rows"]) > 10 > 2 * result["waits"]["lock_waiters"]


def test_before_and_after_a_fix(recorded):
    before, after = recorded("pileup"), recorded("pileup-without-trigger")
    change = json.loads(pgdrill("compare", before, after, "--format", "json").stdout)["before_after"]
    assert [finding["after"] for finding in change["findings"] if finding["id"] == "commit-lock"] == [None]
    [waiters] = [quantity for quantity in change["quantities"] if quantity["name"] == "commit-lock waiters, mean"]
    assert waiters["before"] > 10 and waiters["after"] == 0
    assert "gone" in pgdrill("compare", before, after).stdout


def test_a_listener_in_one_long_statement_is_not_advised_a_timeout_for_idle_ones(tmp_path):
    def keep_running(reading):
        for session in reading["sessions"]:
            session.update(state="active", event="Timeout/PgSleep", seconds=90)

    edit_readings(run := unpack("forgotten-transaction", tmp_path), "stuck-sessions", keep_running)
    fix = harmful(*results_of(run))["stalled-listener"]["fix"]
    assert "statement_timeout" in fix and "idle_in_transaction" not in fix


def test_deliveries_are_compared_with_the_notifications_of_the_same_windows(tmp_path):
    """Where deliveries were not counted, NOTIFY is made to run at half its rate."""
    run = unpack("fan-out", tmp_path)
    [before] = results_of(run)
    for path in run.glob("measurements/*.json"):
        capture = json.loads(path.read_text())
        kinds = {reading["reading"]: reading for reading in capture["readings"]}
        if "traffic" in kinds and "deliveries" not in kinds:
            capture["load"]["notifications"] /= 2
            for sent in kinds["traffic"]["sent"]:
                sent[2] //= 2
            path.write_text(json.dumps(capture))
    [after] = results_of(run)
    assert after["notifications_per_second"] < 0.7 * before["notifications_per_second"]
    [channel] = after["channels"]
    deliveries_per_notify = channel["deliveries_per_second"] / channel["notifies_per_second"]
    assert deliveries_per_notify == pytest.approx(channel["listeners"], rel=0.1)


def test_a_profile_with_low_coverage_gives_no_cost_of_a_notify(tmp_path):
    run = unpack("fan-out", tmp_path)
    edit_readings(run, "cpu-profile", lambda reading: reading.update(cpu_seconds=1.5 * reading["sampled_seconds"]))
    [result] = results_of(run)
    assert result["per_notify"]["cpu_us"] is None and "too little" in result["not_measured"]["CPU time per NOTIFY"]
