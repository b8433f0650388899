"""The hard parts of the notify-through-wal patch, on servers with assertions."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import psycopg
import pytest
from support.checks import SOURCES, STRESS, check
from support.programs import eventually

from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.specs import parse_specs
from pgdrill.postgres.servers.cluster import data_template, start_cluster
from pgdrill.system.process import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.compiles]

TIMEOUT_SECONDS = 60


class Server:
    def __init__(self, build, template, stack, settings):
        self.cluster = stack.enter_context(start_cluster(build, {"autovacuum": "off", **settings}, 20, template))
        self._stack = stack
        self.run = self.session().execute

    def session(self, *statements, database="postgres"):
        connection = psycopg.connect(self.cluster.conninfo, dbname=database, autocommit=True)
        self._stack.callback(connection.close)
        for statement in statements:
            connection.execute(statement)
        return connection

    def value(self, query):
        return self.run(query).fetchone()[0]

    def segment(self):
        return self.cluster.data / "pg_wal" / self.value("SELECT pg_walfile_name(pg_current_wal_insert_lsn())")

    def churn(self):
        """Leave the segment, and give checkpoints their chance to recycle it."""
        for _ in range(3):
            self.run("SELECT pg_current_xact_id()")
            self.run("SELECT pg_switch_wal()")
            self.run("CHECKPOINT")


@pytest.fixture(scope="module", params=["15", "18"])
def build_and_template(request):
    (build,) = provide_builds(parse_specs(["notify-through-wal"]), f"release:{request.param}", assertions=True)
    with data_template(build) as template:
        yield build, template


@pytest.fixture
def start(build_and_template):
    build, template = build_and_template
    with contextlib.ExitStack() as stack:
        yield lambda data=template, **settings: Server(build, data, stack, settings)


def received(listener, count=None, seconds=TIMEOUT_SECONDS):
    return [notification.payload for notification in listener.notifies(timeout=seconds, stop_after=count)]


@SOURCES
def test_notify_through_wal_passes_everything_in_its_own_order(source):
    results, _, _ = check("notify-through-wal", "--source", source, "--time", 5)
    stress = [name.replace("of order", "of commit-record order") for name in STRESS]
    assert results == dict.fromkeys(["regress", "isolation", *stress], "passed")


@pytest.mark.parametrize(
    ("build", "order", "row"),
    [("notify-through-wal", "visibility", "out of order"), ("nolock", "commit-record", "out of commit-record order")],
)
def test_an_order_that_a_build_does_not_keep_fails(build, order, row):
    options = ["--source", "release:15", "--only", "delivery", "--time", 5, "--order", order]
    results = check(build, *options, status=1)[0]
    assert (results[row], results["duplicated"], results["unwanted"]) == ("FAILED", "passed", "passed")
    assert results["lost"] == "passed" or build == "nolock"  # which promises no prompt delivery


def test_wal_is_kept_for_a_stalled_listener_and_no_longer(start):
    server = start(wal_buffers="64kB")
    listener = server.session("LISTEN c", "BEGIN")
    first = server.segment()
    for number in range(3):
        server.run(f"NOTIFY c, '{number}'")
        server.churn()
    assert first.exists()
    listener.execute("COMMIT")
    assert received(listener, 3) == ["0", "1", "2"]
    server.churn()
    assert not first.exists()


def test_an_idle_listener_in_another_database_holds_no_wal(start):
    server = start()
    server.session("LISTEN c", database="template1")
    first = server.segment()
    server.run("NOTIFY c")
    assert wait_until(lambda: server.churn() or not first.exists(), TIMEOUT_SECONDS)


@pytest.mark.parametrize("before", ["", "SET LOCAL synchronous_commit = off; INSERT INTO t VALUES (1);"])
def test_a_commit_is_delivered_without_a_flush(start, before):
    """The WAL writer is stopped, since it would flush at a moment of its own choosing."""
    server = start(wal_writer_delay="10s", bgwriter_delay="10s")
    sleeping = "SELECT max(pid) FROM pg_stat_activity WHERE wait_event = 'WalWriterMain'"
    wal_writer = psutil.Process(eventually(lambda: server.value(sleeping)))
    wal_writer.suspend()
    try:
        server.run("CREATE TABLE t (n int)")
        listener = server.session("LISTEN c")
        flushed = server.value("SELECT pg_current_wal_flush_lsn()")
        server.run(f"{before} NOTIFY c, 'now'")
        assert received(listener, 1) == ["now"]
        assert server.value("SELECT pg_current_wal_flush_lsn()") == flushed
    finally:
        wal_writer.resume()


def test_nothing_is_delivered_before_its_rows_can_be_seen(start):
    """The first commit hangs between its flush and its end, waiting for a standby. The second overtakes it."""
    server = start(synchronous_standby_names="absent", synchronous_commit="local")
    server.run("CREATE TABLE t (n int)")
    listener = server.session("LISTEN c")
    slow = server.session("SET synchronous_commit = on")
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    with ThreadPoolExecutor(1) as pool:
        pool.submit(slow.execute, "INSERT INTO t VALUES (1); NOTIFY c, 'first'")
        try:
            assert wait_until(lambda: server.value(waiting), TIMEOUT_SECONDS)
            server.run("SET statement_timeout = '20s'; INSERT INTO t VALUES (2); NOTIFY c, 'second'")
            assert server.value("SELECT array_agg(n) FROM t") == [2]
            assert received(listener, seconds=1) == []
        finally:
            slow.cancel()
    assert received(listener, 2) == ["first", "second"]
    assert listener.execute("SELECT count(*) FROM t").fetchone() == (2,)


def test_what_is_rolled_back_is_not_delivered_and_holds_nothing_up(start):
    server = start()
    server.run("CREATE TABLE t (n int)")
    listener = server.session("LISTEN c")
    server.run("BEGIN; NOTIFY c, 'aborted'; ROLLBACK")
    server.run("BEGIN; NOTIFY c, 'a'; SAVEPOINT s; NOTIFY c, 'undone'; ROLLBACK TO s; NOTIFY c, 'b'; COMMIT")
    skewed = "BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO t SELECT count(*) FROM t"
    failing = server.session(skewed, "NOTIFY c, 'written to WAL, and then aborted'")
    server.run(f"{skewed}; COMMIT")
    with pytest.raises(psycopg.errors.SerializationFailure):
        failing.execute("COMMIT")
    server.run("SET statement_timeout = '20s'")
    server.run("CHECKPOINT")
    failing.execute("INSERT INTO t VALUES (0)")
    failing.execute("NOTIFY c, 'c'")
    assert received(listener, 3) == ["a", "b", "c"]


def test_200_000_notifications_take_one_page_and_cross_segments(start):
    server = start()
    listener = server.session("LISTEN c", "BEGIN")
    first = server.segment()
    server.run("SELECT count(pg_notify('c', lpad(n::text, 100 + n % 7))) FROM generate_series(1, 200000) n")
    assert server.segment() != first
    assert server.value("SELECT pg_notification_queue_usage()") == 1 / 2**20
    server.churn()
    listener.execute("COMMIT")
    assert [int(payload) for payload in received(listener, 200_000)] == list(range(1, 200_001))


@pytest.mark.parametrize("build_and_template", ["18"], indirect=True)  # before 17 the queue has no size but 8 GB
def test_a_full_queue_refuses_the_commit_and_loses_nothing(start):
    server = start(max_notify_queue_pages="64", synchronous_commit="off")
    server.run("CREATE TABLE t (n int)")
    listener = server.session("LISTEN c", "BEGIN")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="too many notifications"):
        server.run(
            "DO $$ BEGIN FOR n IN 1..20000 LOOP "
            "INSERT INTO t VALUES (n); PERFORM pg_notify('c', n::text); COMMIT; END LOOP; END $$"
        )
    committed = server.value("SELECT count(*) FROM t")
    assert committed == 64 * 256
    server.churn()
    listener.execute("COMMIT")
    assert received(listener, committed) == [str(n + 1) for n in range(committed)]
    assert server.value("SELECT pg_notification_queue_usage()") == 0
    server.run("NOTIFY c, 'again'")
    assert received(listener, 1) == ["again"]


def test_recovery_passes_over_the_new_records(start):
    server = start()
    server.session("LISTEN c", "BEGIN")
    server.run("CREATE TABLE t (n int)")
    for count in (1, 5000):
        server.run(
            f"BEGIN; SELECT pg_notify('c', n::text) FROM generate_series(1, {count}) n; "
            f"SAVEPOINT s; INSERT INTO t VALUES ({count}); COMMIT"
        )
    server.cluster.process.send_signal(signal.SIGQUIT)
    server.cluster.process.wait(TIMEOUT_SECONDS)

    restarted = start(server.cluster.data)
    assert "redo done" in restarted.cluster.log_since(0)
    assert restarted.value("SELECT array_agg(n ORDER BY n) FROM t") == [1, 5000]
    listener = restarted.session("LISTEN c")
    restarted.run("NOTIFY c, 'new'")
    assert received(listener, 1) == ["new"]
