"""Mistakes in the use of LISTEN and NOTIFY, and healthy loads that look like them."""

import contextlib
import itertools
import random
import time

import psycopg

from support.incidents import Stage, pileup
from support.programs import eventually

JOBS = """
DROP TABLE IF EXISTS jobs; CREATE TABLE jobs (id serial, is_new boolean DEFAULT true);
INSERT INTO jobs (is_new) SELECT false FROM generate_series(1, 6000);
CREATE OR REPLACE FUNCTION add_job() RETURNS void LANGUAGE sql
    AS $$INSERT INTO jobs DEFAULT VALUES; SELECT pg_notify('ready', '')$$;
"""
CLAIM = (
    "UPDATE jobs SET is_new = false WHERE ctid = (SELECT ctid FROM jobs WHERE is_new LIMIT 1 FOR UPDATE SKIP LOCKED)"
)


def herd(stage, *, pooled=False):
    """Each of 20 workers looks for a job at each of 40 NOTIFYs a second, on its own connection or on a second one."""

    def work(listener, querier):
        for _ in list(listener.notifies(timeout=0.2, stop_after=1)):
            querier.execute(CLAIM)

    stage.sql(JOBS)
    for _ in range(20):
        listener = stage.session("resizer", "LISTEN ready")
        querier = stage.session("resizer") if pooled else listener
        stage.repeat(lambda sessions=(listener, querier): work(*sessions))
    stage.load("uploads", "SELECT add_job()", 1, "--rate=40")


def pooled_herd(stage):
    herd(stage, pooled=True)


def listeners_beside_reads(stage):
    """The application has listeners and runs many queries, but not because of them."""
    stage.sql(JOBS)
    stage.listeners("web", 8, "ready")
    stage.load("web", "SELECT count(*) FROM jobs", 4, "--rate=500")
    stage.load("uploads", "NOTIFY ready", 1, "--rate=40")


def leak(stage):
    leaked = []

    def connect_again():
        leaked.append(stage.target.connect(application_name="settings"))
        leaked[-1].execute("LISTEN changed")
        time.sleep(0.4)

    stage.listeners("till", 1, "changed")
    stage.callback(lambda: [session.close() for session in leaked])
    stage.repeat(connect_again)
    stage.load("admin", "NOTIFY changed", 1, "--rate=10")


def visitors(stage):
    """Some twenty listeners come and go with an application's users. Ten more start at once, and stay."""
    lifetimes = random.Random(1)

    def visit():
        with stage.target.connect(application_name="chat") as session:
            session.execute("LISTEN room")
            list(session.notifies(timeout=min(8, lifetimes.expovariate(1 / 6))))

    for _ in range(20):
        stage.repeat(visit)
    stage.after(3, lambda: stage.listeners("pool", 10, "room"))
    stage.load("admin", "NOTIFY room", 1, "--rate=10")


def flapping(stage):
    """The server drops the listener after 1.5 s, and it is back 0.5 s later."""

    def follow():
        with contextlib.closing(stage.target.connect(application_name="ticker")) as session:
            session.execute("LISTEN prices; SET idle_session_timeout = '1500ms'")
            with contextlib.suppress(psycopg.Error):
                list(session.notifies())
        time.sleep(0.5)

    stage.listeners("till", 1, "prices")
    stage.repeat(follow)
    stage.load("feed", "NOTIFY prices", 1, "--rate=80")


def crashed_worker(stage):
    """Writers queue to notify, and after four seconds their only listener goes away."""
    worker = stage.enter_context(Stage(stage.target))
    worker.listeners("mailer", 1, "rotated")
    pileup(stage)
    stage.after(4, worker.close)


def finished_listener(stage):
    """A listener leaves, and nothing is sent on its channel."""
    stage.listeners("till", 1, "sold")
    stage.load("shop", "NOTIFY sold", 1, "--rate=50")
    stage.after(3, stage.session("report", "LISTEN report_ready").close)


def replies(stage):
    """Each request listens for its answer on a channel of its own, and leaves."""
    responder, numbers = stage.session("responder"), itertools.count()

    def ask():
        channel = f"reply_{next(numbers)}"
        with stage.target.connect(application_name="caller") as caller:
            caller.execute(f"LISTEN {channel}")
            time.sleep(0.8)
            responder.execute(f"NOTIFY {channel}")

    stage.repeat(ask)


def shutdown(stage):
    """A whole application stops, with its listener."""
    application = stage.enter_context(Stage(stage.target))
    application.table("sales", "sold")
    application.listeners("till", 1, "sold")
    application.load("shop", "INSERT INTO sales (body) VALUES ('x')", 2, "--rate=100")
    stage.after(4, application.close)


def long_payloads(stage):
    stage.table("tickets", "saved", "NEW.body")
    stage.listeners("indexer", 1, "saved")
    writer, sizes = stage.session("helpdesk"), itertools.cycle([9000, *[300] * 9])

    def write():
        with contextlib.suppress(psycopg.errors.InvalidParameterValue):
            writer.execute("INSERT INTO tickets (body) VALUES (repeat('x', %s))", [next(sizes)])
        time.sleep(0.01)

    stage.repeat(write)


def full_queue(stage):
    """The server must have max_notify_queue_pages = 64."""
    stage.table("baskets", "paid", "repeat('x', 4000)")
    stage.session("exporter", "LISTEN paid", "BEGIN", "SELECT 1")
    writer = stage.session("checkout")

    def write():
        with contextlib.suppress(psycopg.errors.ProgramLimitExceeded):
            writer.execute("INSERT INTO baskets (body) VALUES ('x')")
        time.sleep(0.01)

    stage.repeat(write)
    eventually(lambda: stage.target.one("SELECT pg_notification_queue_usage()") > 0.98)


def hoard(stage):
    stage.session("presence", "; ".join(f"LISTEN visitor_{number}" for number in range(5000)))
    stage.listeners("till", 1, "sold")
    stage.load("shop", "NOTIFY sold", 1, "--rate=100")


def wrong_case(stage):
    stage.table("orders", "OrderEvents")
    stage.session("packer", "LISTEN OrderEvents", "SELECT 1")
    stage.load("shop", "INSERT INTO orders (body) VALUES ('x')", 1, "--rate=50")


def wrong_database(stage):
    stage.sql("CREATE DATABASE other")
    stage.session("packer", "LISTEN ordered", dsn=f"{stage.target.dsn} dbname=other")
    stage.load("shop", "NOTIFY ordered", 1, "--rate=50")
