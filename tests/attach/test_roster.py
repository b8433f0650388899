"""What the roster notes of a real server's sessions. The test takes each sample itself, so none depends on time."""

import contextlib

import pytest
from support.attach import server
from support.incidents import Stage
from support.programs import eventually

from pgdrill.collect.target import Target
from pgdrill.servers import roster as roster_module
from pgdrill.servers.login import Login
from pgdrill.servers.names import namer
from pgdrill.servers.roster import Roster

pytestmark = pytest.mark.tracing

FLOOD = "SELECT pg_notify('jobs', lpad(n::text, 7000)) FROM generate_series(1, 200) n"


@pytest.fixture(scope="module")
def target():
    with server() as started:
        yield started


@pytest.fixture
def stage(target):
    with Stage(target) as made:
        yield made


@pytest.fixture
def roster(target, monkeypatch):
    """Without its overlap, an idle session counts as quiet from the next sample on, and not half a second later."""
    monkeypatch.setattr(roster_module, "_OVERLAP_SECONDS", 0)
    login = Login(target.dsn)
    with contextlib.closing(login.connect()) as session:
        made = Roster(
            session, Target(login.connect, session.info.server_version // 10000, target.postmaster), namer(False)
        )
        made.look()
        yield made


def record_of(roster, application):
    sessions, _ = roster.take(stuck_from=0)
    [record] = [record for record in sessions.sessions if record.who.application == application]
    return record


def stuck_sessions(roster):
    _, stuck = roster.take(stuck_from=1e-6)
    return {session.pid: session.event for session in stuck.sessions}


@pytest.fixture
def blocked(target, stage, roster):
    """A listener that two samples have found blocked on its client."""
    listener = stage.session("worker", "LISTEN jobs")
    stage.sql(FLOOD)
    target.wait_for_event(listener.info.backend_pid, "ClientWrite")
    roster.look()
    roster.look()
    assert stuck_sessions(roster) == {listener.info.backend_pid: "Client/ClientWrite"}
    return listener


def test_a_listener_that_has_caught_up_is_no_longer_stuck(target, roster, blocked):
    assert len(list(blocked.notifies(timeout=60, stop_after=200))) == 200
    target.wait_for_event(blocked.info.backend_pid, "ClientRead")
    roster.look()
    assert stuck_sessions(roster) == {}
    roster.look()
    assert record_of(roster, "worker").events == {}


def test_a_blocked_listener_that_a_signal_has_just_woken_is_still_blocked(roster, blocked, monkeypatch):
    read_activity = roster_module.read_activity

    def everything_is_running(*arguments):
        activity = read_activity(*arguments)
        return activity._replace(rows=[row._replace(event="CPU") for row in activity.rows])

    monkeypatch.setattr(roster_module, "read_activity", everything_is_running)
    roster.look()
    assert stuck_sessions(roster) == {blocked.info.backend_pid: "Client/ClientWrite"}


def test_a_listener_that_has_gone_on_to_a_long_statement_is_not_blocked(target, stage, roster, blocked):
    pid = blocked.info.backend_pid
    stage.callback(stage.sql, f"SELECT pg_terminate_backend({pid})")
    assert len(list(blocked.notifies(timeout=60, stop_after=200))) == 200
    blocked.pgconn.send_query(b"DO $$BEGIN LOOP END LOOP; END$$")
    eventually(lambda: target.one(f"SELECT state = 'active' AND wait_event IS NULL FROM pg_stat_get_activity({pid})"))
    roster.look()
    assert stuck_sessions(roster)[pid] != "Client/ClientWrite"


def test_listening_and_ceasing_to_are_counted(target, stage, roster):
    poller = stage.session("poller")
    for statement in ("LISTEN replies", "UNLISTEN *", "LISTEN replies"):
        poller.execute(statement)
        target.wait_for_event(poller.info.backend_pid, "ClientRead")
        roster.look()
    record = record_of(roster, "poller")
    assert (record.listens, record.unlistens, record.listening, record.listens_to) == (2, 1, True, ["replies"])


def test_a_pooled_backend_is_seen_to_change_clients(stage, roster):
    pool = stage.pgbouncer("transaction")
    stage.session("worker", "LISTEN jobs", dsn=pool)
    roster.look()
    stage.session("web", "SELECT 1", dsn=pool)
    roster.look()
    record = record_of(roster, "web")
    assert (record.listening, record.renames, record.pooler) == (True, 1, "pgbouncer")


def test_the_length_of_a_listeners_transactions_is_noted(stage, roster):
    worker = stage.session("busy", "LISTEN jobs")
    roster.look()
    worker.execute("BEGIN; SELECT pg_sleep(0.6)")
    roster.look()
    worker.execute("COMMIT")
    roster.look()
    record = record_of(roster, "busy")
    assert record.longest_transaction >= 0.6 and record.transactions_ended == 1
