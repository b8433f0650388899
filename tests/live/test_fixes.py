"""The SQL that findings offer does what it says on a real server, whatever the names, and can be undone."""

import contextlib
from types import SimpleNamespace

import pytest
from psycopg import sql
from support.attach import server
from support.programs import eventually

from pgdrill.instruments.sources.catalog import read_catalog
from pgdrill.live import fixes
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.postgres.servers.login import Login
from pgdrill.runs.schema import SessionId

pytestmark = pytest.mark.server

CHANNEL = "It's $body$"
NAMES = {"schema": "My\nShop", "table": 'order"; DROP TABLE x; --', "key": "$body$ id", "trigger": "select" + "x" * 57}
SETUP = """
DROP SCHEMA IF EXISTS {schema} CASCADE; DROP ROLE IF EXISTS writer; CREATE ROLE writer; CREATE SCHEMA {schema};
CREATE TABLE {schema}.{table} ({key} int PRIMARY KEY);
GRANT USAGE ON SCHEMA {schema} TO writer; GRANT ALL ON {schema}.{table} TO writer;
CREATE FUNCTION {schema}.f() RETURNS trigger LANGUAGE plpgsql
    AS $$BEGIN PERFORM pg_notify(TG_ARGV[0], 'old ' || gen_random_uuid()); RETURN NULL; END$$;
CREATE TRIGGER {trigger} AFTER INSERT OR DELETE ON {schema}.{table} FOR EACH ROW EXECUTE FUNCTION {schema}.f({channel});
ALTER TABLE {schema}.{table} ENABLE ALWAYS TRIGGER {trigger};
"""
WRITE = (
    "SET ROLE writer; INSERT INTO {schema}.{table} VALUES (1), (2); COMMIT; DELETE FROM {schema}.{table}; RESET ROLE"
)
OBJECTS = """
SELECT tgname::text, tgenabled::text FROM pg_trigger UNION SELECT relname, '' FROM pg_class WHERE oid > 16383
UNION SELECT proname, '' FROM pg_proc WHERE oid > 16383 ORDER BY 1
"""
NOBODY = SimpleNamespace(is_redacted=False, listeners=[])


@pytest.fixture(scope="module")
def target():
    with server() as started:
        yield started


class Shop:
    def __init__(self, target, session):
        self.session, self._received = session, []
        self.run(SETUP)
        session.add_notify_handler(lambda notification: self._received.append(notification.payload))
        session.execute(sql.SQL("LISTEN {}").format(sql.Identifier(CHANNEL)))
        with contextlib.closing(Login(target.dsn).connect()) as monitor:
            self.senders = list(read_catalog(monitor, session.info.server_version // 10000, "postgres").writes)

    def run(self, script):
        names = {key: sql.Identifier(name) for key, name in NAMES.items()}
        self.session.execute(sql.SQL(script).format(**names, channel=CHANNEL))

    def payloads(self):
        """Return what has arrived since the last call. A session has its own notifications when it has committed."""
        received, self._received = self._received, []
        return received

    @contextlib.contextmanager
    def applied(self, scripts):
        objects = self.session.execute(OBJECTS).fetchall()
        self.session.execute(scripts[0])
        self.run(WRITE)
        yield
        assert scripts[-1].startswith("-- To undo")
        self.session.execute(scripts[-1])
        assert self.session.execute(OBJECTS).fetchall() == objects


@pytest.fixture
def shop(target):
    with target.connect() as session:
        yield Shop(target, session)


def test_a_trigger_is_turned_off_and_on_again(shop):
    with shop.applied(fixes.turn_off(shop.senders, NOBODY)):
        assert shop.payloads() == []
    shop.run(WRITE)
    assert [payload[:3] for payload in shop.payloads()] == ["old"] * 4


@pytest.mark.parametrize("channels", [[CHANNEL], []], ids=["its channel", "unknown channels"])
def test_a_trigger_that_somebody_may_hear_is_only_printed(shop, channels):
    listener = SessionHistory(SessionId(pid=1, database="postgres"), listening=True, listens_to=channels)
    [script] = fixes.turn_off(shop.senders, SimpleNamespace(is_redacted=False, listeners=[listener]))
    assert "pg_notify(TG_ARGV[0]" in shop.session.execute(script).fetchone()[0]


@pytest.mark.parametrize(
    ("fix", "expected"), [(fixes.notify_once_a_statement, ["", ""]), (fixes.notify_the_key, ["1", "2", "1", "2"])]
)
def test_another_trigger_takes_its_place(shop, fix, expected):
    with shop.applied(fixes.for_senders(fix, shop.senders, NOBODY)):
        assert shop.payloads() == expected


def test_an_outbox_delivers_in_batches_and_undoing_it_loses_nothing(shop):
    scripts = fixes.for_senders(fixes.batch_through_outbox, shop.senders, NOBODY)
    with shop.applied(scripts):
        assert shop.payloads() == []
        assert shop.session.execute(scripts[1]).fetchone() == (4,)
        assert shop.payloads() == ["1", "2"]  # PostgreSQL folds a transaction's equal notifications.
        assert shop.session.execute(scripts[1]).fetchone() == (0,)
        shop.run(WRITE)
    assert shop.payloads() == ["1", "2"]


def test_one_connection_listens_for_all(shop):
    listen, unlisten = fixes.one_listener(["A b", CHANNEL], NOBODY)
    for script, expected in ((unlisten, []), (listen, [("A b",), (CHANNEL,)])):
        shop.session.execute(script)
        assert sorted(shop.session.execute("SELECT pg_listening_channels()")) == expected


def test_a_listener_is_exempted_from_the_timeout(target):
    with target.connect(options="-c idle_session_timeout=1h") as session:
        for script, expected in zip(fixes.never_time_out(), ["0", "1h"], strict=True):
            session.execute(script)
            assert session.execute("SHOW idle_session_timeout").fetchone() == (expected,)


def test_only_the_very_session_is_terminated(target, shop):
    with contextlib.closing(target.connect()) as stuck:
        pid = stuck.info.backend_pid
        query = f"SELECT (SELECT extract(epoch FROM backend_start)::float8 FROM pg_stat_activity WHERE pid = {pid})"
        started = target.one(query)
        for start, expected in ((started - 5, []), (started, [(True,)])):
            [script] = fixes.terminate([SessionHistory(SessionId(pid=pid), start)])
            assert shop.session.execute(script).fetchall() == expected
        eventually(lambda: target.one(query) is None)
