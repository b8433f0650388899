"""The SQL sampler, which needs no root."""

import dataclasses
import itertools
import threading
from datetime import timedelta

import psycopg
import pytest
from support.probes import reading, record, rig, stuck_commit
from support.programs import eventually

from pgdrill.instruments.registry import windows_of
from pgdrill.instruments.waits.readings import WaitEvents
from pgdrill.instruments.waits.recorders import WaitSampler
from pgdrill.instruments.waits.sampler import ActivitySampler, SamplerThread
from pgdrill.postgres.servers.target import MONITOR_NAME
from pgdrill.runs.schema import Load

pytestmark = pytest.mark.server

NO_LOAD = Load(seconds=1, transactions=0, notifications=0)


@pytest.fixture(scope="module")
def server():
    with rig(3) as started:
        yield started


def test_names_the_holder_of_the_commit_lock_and_counts_its_waiters(server, tmp_path):
    target = dataclasses.replace(server.cluster.target, postmaster=None, unreachable="remote")
    holder, *waiters = (psycopg.connect(server.cluster.conninfo, autocommit=True) for _ in range(3))
    roles = {session.info.backend_pid: "notifier" for session in (holder, *waiters)}
    roles |= {listener.pid: "listener" for listener in server.listeners.all}
    with stuck_commit(server.cluster, holder) as queue:
        queue(*waiters)
        result = record(tmp_path, target, windows_of(["waits"])[1].recorders, lambda: (NO_LOAD, roles))

    sample = reading(result, WaitEvents).samples[0]
    assert (sample.lock_waiters, sample.lock_holder_event) == (2, "IPC/SyncRep")
    assert sample.lock_holder == holder.info.backend_pid
    assert sample.queue_usage is not None
    assert {(item.role, item.event): item.sessions for item in sample.events if item.role != "other"} == {
        ("notifier", "Lock/object"): 2,
        ("notifier", "IPC/SyncRep"): 1,
        ("listener", "Client/ClientRead"): 3,
    }
    assert "Client/ClientRead" not in [item.event for item in sample.events if item.role == "other"]
    assert "secret" not in repr(result)
    assert result.not_measured["run-queue"] == "remote"
    for session in (holder, *waiters):
        session.close()


def test_a_wait_for_another_object_is_counted_apart(server):
    holder, waiter, owner, blocked = (psycopg.connect(server.cluster.conninfo, autocommit=True) for _ in range(4))
    comment = "COMMENT ON SCHEMA public IS 'this locks the schema'"
    owner.execute(f"BEGIN; {comment}")
    blocked.pgconn.send_query(comment.encode())
    with stuck_commit(server.cluster, holder) as queue, server.cluster.target.connect() as session:
        queue(waiter)
        sampler = ActivitySampler(session)
        eventually(lambda: sampler.sample().other_object_waiters == 1)
        assert sampler.sample().lock_waiters == [waiter.info.backend_pid]
    for connection in (holder, waiter, owner, blocked):
        connection.close()


def test_a_lost_session_keeps_its_samples_and_warns(server, tmp_path):
    others = "FROM pg_stat_activity WHERE application_name = %s AND pid <> pg_backend_pid()"

    def observe():
        with server.cluster.target.connect() as admin:

            def last_sample_time():
                query = f"SELECT max(query_start) {others} AND query LIKE '%%wait_event%%'"
                return admin.execute(query, [MONITOR_NAME]).fetchone()[0]

            first = eventually(last_sample_time)
            eventually(lambda: (last_sample_time() or first) - first > timedelta(seconds=0.2))
            admin.execute(f"SELECT pg_terminate_backend(pid, 30000) {others}", [MONITOR_NAME])
        eventually(lambda: threading.active_count() == threads)
        return NO_LOAD, {}

    threads = threading.active_count()
    result = record(tmp_path, server.cluster.target, [WaitSampler], observe)
    assert [warning.id for warning in result.warnings] == ["lost-samples"]
    assert reading(result, WaitEvents).samples


def test_samples_are_no_closer_than_asked_and_the_queue_is_read_more_seldom(server):
    with server.cluster.target.connect() as session:
        sampler_thread, samples = SamplerThread(ActivitySampler(session), 0.05, queue_interval=3600), []
        with sampler_thread.running():
            eventually(lambda: samples.extend(sampler_thread.drain(lambda _: "other")) or len(samples) >= 4)
    assert all(later.at - earlier.at >= 0.049 for earlier, later in itertools.pairwise(samples))
    assert [sample.queue_usage is not None for sample in samples[:4]] == [True, False, False, False]
