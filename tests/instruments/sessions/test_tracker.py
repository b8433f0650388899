"""What the tracker notes of a real server's sessions. The test takes each sample itself, so none depends on time."""

import contextlib

import pytest
from support.attach import server
from support.incidents import Stage
from support.programs import eventually

from pgdrill.instruments.sessions import departures
from pgdrill.instruments.sessions import tracker as tracker_module
from pgdrill.instruments.sessions.tracker import SessionTracker
from pgdrill.postgres.servers.login import Login
from pgdrill.postgres.servers.names import name_masker
from pgdrill.postgres.servers.target import Target

pytestmark = pytest.mark.tracing

FLOOD = "SELECT pg_notify('jobs', lpad(n::text, 7000)) FROM generate_series(1, 200) n"


@pytest.fixture(scope="module")
def target():
    with server() as started:
        yield started


@pytest.fixture
def stage(target):
    with Stage(target) as stage:
        yield stage


@pytest.fixture
def tracker(target, monkeypatch):
    """Without its overlap, an idle session counts as quiet from the next sample on, and not half a second later."""
    monkeypatch.setattr(tracker_module, "_OVERLAP_SECONDS", 0)
    login = Login(target.dsn)
    with contextlib.closing(login.connect()) as session:
        tracker = SessionTracker(
            session, Target(login.connect, session.info.server_version // 10000, target.postmaster), name_masker(False)
        )
        tracker.sample()
        yield tracker


def record_of(tracker, application):
    sessions, _ = tracker.drain(min_stuck_seconds=0)
    [record] = [record for record in sessions.sessions if record.who.application == application]
    return record


def stuck_sessions(tracker):
    _, stuck = tracker.drain(min_stuck_seconds=1e-6)
    return {session.pid: session.event for session in stuck.sessions}


@pytest.fixture
def blocked(target, stage, tracker):
    """A listener that two samples have found blocked on its client."""
    listener = stage.session("worker", "LISTEN jobs")
    stage.sql(FLOOD)
    target.wait_for_event(listener.info.backend_pid, "ClientWrite")
    tracker.sample()
    tracker.sample()
    assert stuck_sessions(tracker) == {listener.info.backend_pid: "Client/ClientWrite"}
    return listener


def test_a_listener_that_has_caught_up_is_no_longer_stuck(target, tracker, blocked):
    assert len(list(blocked.notifies(timeout=60, stop_after=200))) == 200
    target.wait_for_event(blocked.info.backend_pid, "ClientRead")
    tracker.sample()
    assert stuck_sessions(tracker) == {}
    tracker.sample()
    assert record_of(tracker, "worker").events == {}


def test_a_blocked_listener_that_a_signal_has_just_woken_is_still_blocked(tracker, blocked, monkeypatch):
    read_activity = tracker_module.read_activity

    def everything_is_running(*arguments):
        activity = read_activity(*arguments)
        return activity._replace(rows=[row._replace(event="CPU") for row in activity.rows])

    monkeypatch.setattr(tracker_module, "read_activity", everything_is_running)
    tracker.sample()
    assert stuck_sessions(tracker) == {blocked.info.backend_pid: "Client/ClientWrite"}


def test_a_listener_that_has_gone_on_to_a_long_statement_is_not_blocked(target, stage, tracker, blocked):
    pid = blocked.info.backend_pid
    stage.callback(stage.sql, f"SELECT pg_terminate_backend({pid})")
    assert len(list(blocked.notifies(timeout=60, stop_after=200))) == 200
    blocked.pgconn.send_query(b"DO $$BEGIN LOOP END LOOP; END$$")
    eventually(lambda: target.one(f"SELECT state = 'active' AND wait_event IS NULL FROM pg_stat_get_activity({pid})"))
    tracker.sample()
    assert stuck_sessions(tracker)[pid] != "Client/ClientWrite"


def test_listening_and_ceasing_to_are_counted(target, stage, tracker):
    poller = stage.session("poller")
    for statement in ("LISTEN replies", "UNLISTEN *", "LISTEN replies"):
        poller.execute(statement)
        target.wait_for_event(poller.info.backend_pid, "ClientRead")
        tracker.sample()
    record = record_of(tracker, "poller")
    assert (record.listens, record.unlistens, record.listening, record.listens_to) == (2, 1, True, ["replies"])


def test_a_pooled_backend_is_seen_to_change_clients(stage, tracker):
    pool = stage.pgbouncer("transaction")
    stage.session("worker", "LISTEN jobs", dsn=pool)
    tracker.sample()
    stage.session("web", "SELECT 1", dsn=pool)
    tracker.sample()
    record = record_of(tracker, "web")
    assert (record.listening, record.renames, record.pooler) == (True, 1, "pgbouncer")


def test_the_length_of_a_listeners_transactions_is_noted(stage, tracker):
    worker = stage.session("busy", "LISTEN jobs")
    tracker.sample()
    worker.execute("BEGIN; SELECT pg_sleep(0.6)")
    tracker.sample()
    worker.execute("COMMIT")
    tracker.sample()
    record = record_of(tracker, "busy")
    assert record.longest_transaction >= 0.6 and record.transactions_ended == 1


def test_channels_are_read_from_the_backend_whatever_it_ran_last(stage, tracker):
    stage.session("stuck", 'LISTEN "Ä b"', "LISTEN dropped", "LISTEN c", "UNLISTEN dropped", "BEGIN", "SELECT 1")
    tracker.sample()
    record = record_of(tracker, "stuck")
    assert (record.listens_to, record.channel_count) == (["Ä b", "c"], 2)


def test_a_listener_that_has_left_is_remembered_until_another_takes_its_channel(target, stage, tracker, monkeypatch):
    monkeypatch.setattr(departures, "_MIN_LISTENED_SECONDS", 1e-6)
    worker = stage.session("mailer", "LISTEN invoices")
    pid = worker.info.backend_pid
    tracker.sample()
    worker.close()
    eventually(lambda: not target.one(f"SELECT count(*) FROM pg_stat_get_activity({pid})"))
    tracker.sample()
    assert record_of(tracker, "mailer").listened_until
    for _ in range(2):
        assert [record.who.pid for record in tracker.drain(0)[0].departed] == [pid]
    stage.session("successor", "LISTEN invoices")
    tracker.sample()
    assert not tracker.drain(0)[0].departed
