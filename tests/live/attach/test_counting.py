"""What an attach counts of a live server is what happened there, and it says so when it cannot tell."""

import contextlib
import json
import os
import signal
import time

import psycopg
import pytest
from support.attach import findings, server, start_attach, watch
from support.collect import ids
from support.incidents import Stage
from support.programs import eventually, pgdrill

pytestmark = pytest.mark.tracing


@pytest.fixture(scope="module")
def target():
    with server() as started:
        yield started


@pytest.fixture
def stage(target):
    with Stage(target) as stage:
        yield stage
    others = "FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
    eventually(lambda: target.one(f"SELECT count(pg_terminate_backend(pid)) {others}") == 0)


def test_transactions_that_abort_are_no_commits_and_send_no_signal(stage, tmp_path):
    stage.listeners("till", 2, "sold")
    stage.load("shop", "BEGIN; SELECT txid_current(); NOTIFY sold; ROLLBACK;", 1, "--rate=100")
    result = watch(stage.target.dsn, tmp_path, "signals", seconds=3)
    assert result["notifications_per_second"] > 0
    assert result["tps"]["mean"] < 0.05 * result["notifications_per_second"]
    assert result["per_notify"]["sigusr1_sent"] == 0
    assert not {"lost-events", "impossible-reading"} & set(ids(result["warnings"]))


def test_a_listener_that_reconnects_counts_once(stage, tmp_path):
    def listen_for_a_while():
        with stage.target.connect(application_name="ticker") as session:
            session.execute("LISTEN prices")
            time.sleep(0.3)
            session.execute("UNLISTEN *")

    stage.listeners("audit", 1, "prices")
    stage.repeat(listen_for_a_while)
    stage.load("feed", "NOTIFY prices", 1, "--rate=50")
    result = watch(stage.target.dsn, tmp_path, "timing", seconds=3)
    assert sorted(listener["application"] for listener in result["listeners"]) == ["audit", "ticker"]
    assert [channel["listeners"] for channel in result["channels"]] <= [2]


@pytest.mark.parametrize(
    ("script", "is_churn"),
    [
        ("LISTEN flush;\nSELECT 1;", False),
        ("LISTEN flush;\nLISTEN reply;\nUNLISTEN reply;", False),
        ("LISTEN reply;\nUNLISTEN reply;\n\\sleep 5 ms", True),
    ],
    ids=["repeated", "beside-a-standing-channel", "first-and-last"],
)
def test_only_a_first_listen_and_a_last_unlisten_are_churn(stage, tmp_path, script, is_churn):
    stage.load("pool", script, 4)
    assert ("listen-churn" in findings(watch(stage.target.dsn, tmp_path, "timing", seconds=2))) == is_churn


@pytest.mark.parametrize("database", ["postgres", "latin", "ascii"])
def test_sessions_in_other_encodings_are_read(stage, tmp_path, database):
    for name, encoding in {"latin": "LATIN1", "ascii": "SQL_ASCII"}.items():
        with contextlib.suppress(psycopg.errors.DuplicateDatabase):
            stage.sql(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    latin = f"{stage.target.dsn} dbname=latin client_encoding=UTF8"
    stage.session("summer", "SELECT 'été'", dsn=latin)
    stage.session("notifier", "SELECT pg_notify('été', '')", dsn=latin)
    stage.session("listener", 'LISTEN "été \\ 1"', dsn=latin)
    stage.session("listener", "LISTEN 夏")
    result = watch(f"{stage.target.dsn} dbname={database}", tmp_path, "timing", seconds=1)
    assert {channel["name"] for channel in result["channels"]} == {"\\xe9t\\xe9", "\\xe9t\\xe9 \\ 1", "夏"}


def test_channels_that_differ_only_in_a_space_stay_apart(stage, tmp_path):
    stage.listeners("till", 1, "a b")
    stage.load("shop", "SELECT pg_notify('a b', 'xx'), pg_notify('ab', '');", 1, "--rate=100")
    result = watch(stage.target.dsn, tmp_path, "timing", seconds=2)
    channels = {item["name"]: (item["payload_bytes"], item["deliveries_per_second"] > 0) for item in result["channels"]}
    assert channels == {"a b": (2, True), "ab": (0, False)}


def test_a_role_that_cannot_see_others_fails_the_check(stage, tmp_path):
    stage.sql("CREATE ROLE blind LOGIN")
    options = ["--dsn", f"{stage.target.dsn} user=blind", "--time=1", "--passes=timing", "--fail-on=critical"]
    done = pgdrill("attach", *options, "--out", tmp_path, status=1)
    assert "cannot tell" in done.stdout and "pg_monitor" in done.stderr.splitlines()[-1]


def test_an_attach_whose_session_hangs_is_not_complete(stage, tmp_path):
    """It hangs for less than the 8 s after which pgdrill would hang up."""
    with start_attach(stage.target.dsn, tmp_path, "--time=8", "--passes=timing") as attach:
        backend = stage.target.one("SELECT pid FROM pg_stat_activity WHERE application_name = 'pgdrill-monitor'")
        os.kill(backend, signal.SIGSTOP)
        time.sleep(4.5)
        os.kill(backend, signal.SIGCONT)
        stderr = attach.communicate()[1]
    assert attach.returncode == 1 and "did not answer pgdrill's session" in stderr
    assert not json.loads((tmp_path / "manifest.json").read_text())["complete"]
    assert "cannot tell" in json.loads((tmp_path / "summary.json").read_text())["answer"]["text"]
