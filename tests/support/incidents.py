"""Kinds of trouble, made on a server of the test's own. Each function returns once its trouble is there."""

import contextlib
import shutil
import subprocess
import threading
import time

import psycopg

from support.attach import AS_OWNER, listeners, load, open_folder, started_load
from support.programs import eventually

TABLE = """
DROP TABLE IF EXISTS {0}; CREATE TABLE {0} (id bigserial PRIMARY KEY, body text);
CREATE OR REPLACE FUNCTION {0}_tell() RETURNS trigger LANGUAGE plpgsql
    AS $$BEGIN PERFORM pg_notify('{1}', {2}); RETURN NULL; END$$;
CREATE TRIGGER tell AFTER INSERT ON {0} FOR EACH ROW EXECUTE FUNCTION {0}_tell();
"""


class Stage(contextlib.ExitStack):
    """Applications with names. They all end with the block."""

    def __init__(self, target):
        super().__init__()
        self.target = target

    def sql(self, text):
        with self.target.connect() as session:
            session.execute(text)

    def table(self, name, channel, payload="NEW.id::text"):
        self.sql(TABLE.format(name, channel, payload))

    def session(self, application, *statements, dsn=None):
        session = psycopg.connect(
            dsn or self.target.dsn, autocommit=True, application_name=application, prepare_threshold=None
        )
        self.callback(session.close)
        for statement in statements:
            session.execute(statement)
        return session

    def listeners(self, application, count, channel):
        return self.enter_context(listeners(self.target, count, channel, application=application))

    def load(self, application, script, clients=1, *options):
        return self.enter_context(load(self.target, script, clients, *options, application=application))

    def start_load(self, application, script, clients, *options):
        """Start a load whose sessions are too brief to be waited for."""
        return self.enter_context(started_load(self.target, script, clients, *options, application=application))

    def after(self, seconds, action):
        timer = threading.Timer(seconds, action)
        timer.start()
        self.callback(timer.join)
        self.callback(timer.cancel)

    def repeat(self, action):
        done = threading.Event()

        def loop():
            while not done.is_set():
                action()

        thread = threading.Thread(target=loop)
        thread.start()
        self.callback(thread.join)
        self.callback(done.set)

    def pgbouncer(self, mode):
        """Start a pooler in front of the server, on a Unix socket, and return its DSN."""
        folder = self.enter_context(open_folder())
        (folder / "ini").write_text(
            f"[databases]\npostgres = host={self.target.folder} port={self.target.port} user=postgres\n"
            f"[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 6432\nauth_type = any\npool_mode = {mode}\n"
        )
        argv = [shutil.which("pgbouncer", path="/usr/sbin:/usr/bin"), folder / "ini"]
        pooler = self.enter_context(subprocess.Popen(argv, stderr=subprocess.DEVNULL, cwd="/", **AS_OWNER))
        self.callback(pooler.kill)
        eventually((folder / ".s.PGSQL.6432").exists)
        return f"host={folder} port=6432 user=postgres dbname=postgres"


def healthy(stage):
    stage.table("sales", "sold")
    stage.listeners("till", 3, "sold")
    stage.session("audit", "BEGIN", "SELECT 1")
    stage.load("shop", "INSERT INTO sales (body) VALUES ('x')", 4, "--rate=100")


def varied(stage):
    """A healthy load with a little of everything that a twin imitates. Each notification reaches two listeners."""
    stage.sql("CREATE TABLE orders (id bigserial PRIMARY KEY, body text)")
    stage.sql("CREATE DATABASE archive")
    for application in ("billing", "shipping"):
        for region in range(4):
            stage.listeners(application, 1, f"region_{region}")
    for number in range(20):
        stage.session("gateway", f"LISTEN user_{number}")
    for _ in range(5):
        stage.session("archiver", "LISTEN region_0", dsn=f"{stage.target.dsn} dbname=archive")
    statements = ["BEGIN", "SELECT max(id) FROM orders", "INSERT INTO orders (body) VALUES (repeat('y', 1500))"]
    statements += ["SELECT pg_notify('region_' || :region, lpad(n::text, 200)) FROM generate_series(1, 3) n", "COMMIT"]
    stage.load("shop", "\\set region random(0, 3)\n" + ";\n".join(statements), 8, "--rate=200")


def hot_row(stage):
    stage.sql("DROP TABLE IF EXISTS stock; CREATE TABLE stock AS SELECT 1 AS n")
    stage.listeners("till", 1, "sold")
    stage.load(
        "shop", "BEGIN;\nUPDATE stock SET n = n + 1;\nSELECT pg_sleep(0.01), pg_notify('sold', '');\nCOMMIT;", 20
    )


def job_queue(stage):
    """Most wake-ups are wasted, and it does not matter."""
    for queue in ("mail", "pdf", "video", "sms"):
        stage.listeners(f"{queue}-worker", 1, queue)
    stage.load("producer", "NOTIFY mail", 1, "--rate=75")


def pileup(stage):
    stage.table("tokens", "rotated")
    stage.load("vault", "INSERT INTO tokens (body) VALUES ('x')", 30)


def pileup_without_trigger(stage):
    pileup(stage)
    stage.sql("DROP TRIGGER tell ON tokens")


def no_load(stage):
    stage.listeners("till", 5, "sold")


def hundred_notifiers(stage):
    stage.load("crowd", "NOTIFY sold", 100, "--jobs=100")


def burst(stage):
    """A healthy load. Six seconds later, 30 more sessions write for two seconds."""

    def cron():
        with Stage(stage.target) as cron_stage:
            cron_stage.load("cron", "INSERT INTO sales (body) VALUES ('x')", 30)
            time.sleep(2)

    healthy(stage)
    stage.after(6, cron)


def hangs_for_the_standby(target, writer):
    """Commits get through until the checkpointer has seen the new setting, so send another whenever one has ended."""
    connection = writer.pgconn
    connection.consume_input()
    if not connection.is_busy():
        while connection.get_result():
            pass
        connection.send_query(b"INSERT INTO sales (body) VALUES ('x')")
    return target.one("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")


def dead_standby(stage):
    stage.table("sales", "sold")
    stage.listeners("till", 1, "sold")
    writer = stage.session("shop")
    stage.sql("ALTER SYSTEM SET synchronous_standby_names = 'gone'")
    stage.sql("SELECT pg_reload_conf()")
    eventually(lambda: hangs_for_the_standby(stage.target, writer))
    stage.load("cache", "NOTIFY sold", 5)
    stage.callback(stage.sql, "SELECT pg_reload_conf()")
    stage.callback(stage.sql, "ALTER SYSTEM RESET synchronous_standby_names")


def storm(stage):
    stage.table("items", "reindex", "NEW.id || repeat(' ', 400)")
    stage.table("sales", "sold")
    stage.listeners("till", 1, "sold")
    stage.load("shop", "INSERT INTO sales (body) VALUES ('x')", 6, "--rate=100")
    stage.load("importer", "INSERT INTO items (body) SELECT 'x' FROM generate_series(1, 60000)")


def forgotten_transaction(stage):
    stage.listeners("till", 1, "sold")
    stage.session("forgetful", "LISTEN quiet", "BEGIN", "SELECT 1")
    stage.session("audit", "BEGIN", "SELECT 1")
    stage.load("shop", "SELECT pg_notify('sold', repeat('x', 4000))", 2, "--rate=300")


def deaf_listener(stage):
    stage.listeners("till", 1, "sold")
    stage.session("deaf", "LISTEN sold")
    stage.load("shop", "SELECT pg_notify('sold', repeat('x', 2000))", 2, "--rate=300")
    eventually(lambda: stage.target.one("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite'"))


def slow_listener(stage):
    stage.listeners("till", 1, "sold")
    slow = stage.session("indexer", "LISTEN sold")
    stage.repeat(lambda: [time.sleep(0.005) for _ in slow.notifies(timeout=0.1, stop_after=1)])
    stage.load("shop", "SELECT pg_notify('sold', repeat('x', 2000))", 2, "--rate=400")


def bursty_listener(stage):
    """Its socket fills between two reads, but each read empties it."""
    bursty = stage.session("indexer", "LISTEN sold")
    stage.repeat(lambda: [time.sleep(0.2), *bursty.notifies(timeout=0.05)])
    stage.load("shop", "SELECT pg_notify('sold', repeat('x', 4000))", 2, "--rate=600")


def busy_listener(stage):
    worker = stage.session("worker", "LISTEN jobs")
    stage.repeat(lambda: worker.execute("SELECT pg_sleep(2)"))
    stage.load("shop", "NOTIFY jobs", 1, "--rate=100")


def idle_listeners(stage):
    for number in range(200):
        stage.session("gateway", f"LISTEN user_{number}")
    stage.listeners("ticker", 1, "prices")
    stage.load("feed", "SELECT pg_notify('prices', '')", 1, "--rate=80")


def passing_backends(stage):
    """Each transaction has a connection of its own, and its trigger wakes the listeners of another channel."""
    stage.table("orders", "ordered")
    stage.listeners("gateway", 100, "elsewhere")
    stage.load("shop", "INSERT INTO orders (body) VALUES ('x')", 1, "--connect")


def fan_out(stage):
    stage.listeners("screen", 50, "prices")
    stage.load("feed", "NOTIFY prices")


def churn(stage):
    stage.listeners("till", 1, "sold")
    stage.load("poller", "LISTEN replies;\nSELECT 1;\nUNLISTEN *;", 8)
    stage.load("shop", "NOTIFY sold", 1, "--rate=1000")


def pooled_listener(stage, mode="transaction"):
    pool = stage.pgbouncer(mode)
    stage.session("worker", "LISTEN jobs", dsn=pool)
    web = stage.session("web", dsn=pool)
    stage.repeat(lambda: (web.execute("SELECT 1"), time.sleep(0.05)))
    stage.load("shop", "NOTIFY jobs", 1, "--rate=10")


def pool_in_session_mode(stage):
    pooled_listener(stage, "session")
