"""pgdrill's own checks: delivery under concurrent LISTEN, UNLISTEN, rollback and disconnect, and the queue's size."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import psycopg

from pgdrill.benchmark.checks.clients import CHANNELS, DELIVERY_TIMEOUT_SECONDS, Client, RandomClient
from pgdrill.benchmark.checks.history import History, check_history
from pgdrill.benchmark.checks.order import Order
from pgdrill.benchmark.checks.result import CheckResult
from pgdrill.errors import PgdrillError
from pgdrill.postgres.builds.build import Build
from pgdrill.postgres.builds.sandbox import run_confined
from pgdrill.postgres.servers.cluster import Cluster, start_cluster
from pgdrill.postgres.versions import TARGETED_WAKEUPS_FROM
from pgdrill.system import progress
from pgdrill.system.process import wait_until

_MAIN_DB, _OTHER_DB = "postgres", "template1"
_NOTIFIER_ACTIONS = [*["notify", "notify", "notify", "write"] * 4, "bulk"]
_CHURNER_ACTIONS = [*["listen"] * 4, "unlisten", "unlisten", "unlisten_all", "sleep", "notify"]
_CLIENTS: list[tuple[str, str, list[str], list[str]]] = [
    # The name, the database, the actions to draw from, and the channels to listen to at the start.
    *[("notifier", _MAIN_DB, _NOTIFIER_ACTIONS, [])] * 5,
    *[("churner", _MAIN_DB, _CHURNER_ACTIONS, [])] * 6,
    ("notifier", _OTHER_DB, _NOTIFIER_ACTIONS, []),
    ("churner", _OTHER_DB, _CHURNER_ACTIONS, []),
    ("steady", _MAIN_DB, [], CHANNELS),
    ("steady", _MAIN_DB, [], CHANNELS[:1]),
    ("steady", _OTHER_DB, [], CHANNELS[:2]),
]
_TRANSACTIONS_PER_ROUND = 5
_MIN_ROUNDS = 25  # In the time given, an overloaded host would run so few that any order would pass.
_SLOW_COMMITS = {"commit_delay": "1000", "commit_siblings": "0"}  # Commits overlap even on a RAM disk.
_HUNG_SECONDS = 120

_QUEUE_PAGES = 1 << 20  # the capacity; since PostgreSQL 17, its default
_MIN_PAGES_SENT = 100
_BATCH = "DO $$ BEGIN FOR i IN 1..500 LOOP PERFORM pg_notify('busy', repeat('x', 200)); COMMIT; END LOOP; END $$"
_MAX_BATCHES = 200
_MAX_PAGES_HELD = 32
_COMMIT = re.compile(r"tx: +(\d+), lsn: .* desc: COMMIT ")


def check_delivery(build: Build, seconds: float, order: Order = Order.VISIBILITY) -> list[CheckResult]:
    """Run short rounds of transactions. After each the server is idle, and all due messages must arrive."""
    history = History()
    by_wal = order is Order.COMMIT_RECORD
    # Exits run in reverse: stopping the server frees any thread that waits for it. Connections close last.
    with (
        contextlib.ExitStack() as stack,
        ThreadPoolExecutor(len(_CLIENTS)) as pool,
        _server(build, stack, {"wal_keep_size": "1TB"} if by_wal else {}) as (cluster, new_client),
        _commit_records(build, cluster) if by_wal else contextlib.nullcontext() as history.commit_records,
    ):
        clients, may_lag = [], build.info.major >= TARGETED_WAKEUPS_FROM
        for seed, (name, database, actions, channels) in enumerate(_CLIENTS):
            clients.append(RandomClient(new_client(database, f"{name}_{seed}"), history, actions, seed, may_lag))
            clients[-1].listen(channels)
        racer = RandomClient(new_client(_MAIN_DB, "racer"), history, [], len(clients), may_lag)
        racing_notifier = new_client(_MAIN_DB, "racing_notifier")
        with progress.task("Checking delivery under stress", seconds) as task:
            while task.done < seconds and not any(log.missed for log in history.logs):
                idle_since = time.monotonic()
                runs = [pool.submit(client.run_transactions, idle_since, _TRANSACTIONS_PER_ROUND) for client in clients]
                for run in runs:
                    run.result(_HUNG_SECONDS)
                list(pool.map(RandomClient.wait_for_due_messages, [*clients, racer]))
                pool.submit(racer.race_listen, racing_notifier, pool).result(_HUNG_SECONDS)
                list(pool.map(RandomClient.wait_for_due_messages, clients))
                task.update(advance=min(time.monotonic() - idle_since, seconds / _MIN_ROUNDS))
    return check_history(history)


def check_queue(build: Build) -> CheckResult:
    """Check that listeners that are never notified do not keep the queue from shrinking."""
    with contextlib.ExitStack() as stack, _server(build, stack, {}) as (_, new_client):
        for number, database in enumerate([_MAIN_DB, _OTHER_DB] * 3):
            new_client(database, f"idle_{number}").connection.execute(f"LISTEN idle_{number}")
        notifier = new_client(_MAIN_DB, "notifier")
        execute = notifier.connection.execute

        def pages_held() -> int:
            return round(float(next(execute("SELECT pg_notification_queue_usage()"))[0]) * _QUEUE_PAGES)

        # Builds differ in the queue space that a notification takes, so a stalled listener measures what was sent.
        stalled = new_client(_MAIN_DB, "gauge")
        stalled.connection.execute("LISTEN busy")
        stalled.connection.execute("BEGIN")
        for _ in range(_MAX_BATCHES):
            execute("BEGIN ISOLATION LEVEL SERIALIZABLE; NOTIFY busy")
            notifier.make_commit_fail()  # This leaves a queue entry that no commit advances the listeners past.
            notifier.commit()
            execute(_BATCH)
            if (pages_sent := pages_held()) >= _MIN_PAGES_SENT:
                break
        else:
            return CheckResult("queue", None, f"a stalled listener held only {pages_sent} pages, too few to tell")
        stalled.close()
        emptied = wait_until(lambda: pages_held() <= _MAX_PAGES_HELD, DELIVERY_TIMEOUT_SECONDS, 0.05)
        return CheckResult("queue", emptied, f"idle listeners hold {pages_held()} of {pages_sent} pages")


@contextlib.contextmanager
def _commit_records(build: Build, cluster: Cluster) -> Iterator[list[int]]:
    """Yield a list that is filled, after the block, with the xids committed in it. The server must keep its WAL."""
    program = build.bindir / "pg_waldump"
    if not program.exists():
        raise PgdrillError(f"the order of commit records is read by pg_waldump, which is not in {build.bindir}")
    xids: list[int] = []
    with cluster.target.connect() as connection:
        [(start,)] = connection.execute("SELECT pg_current_wal_insert_lsn()").fetchall()
        yield xids
        [(end,)] = connection.execute("SELECT pg_current_wal_insert_lsn()").fetchall()
        connection.execute("SELECT pg_switch_wal()")  # This flushes the WAL.
    argv = [str(program), "--path=pg_wal", "--rmgr=Transaction", f"--start={start}", f"--end={end}"]
    dump = run_confined(argv, cluster.data, timeout=3600)
    xids += map(int, _COMMIT.findall(dump))


@contextlib.contextmanager
def _server(
    build: Build, stack: contextlib.ExitStack, extra_settings: dict[str, str]
) -> Iterator[tuple[Cluster, Callable[[str, str], Client]]]:
    """Yield a server and a function that connects to it. If a client fails after a crash, report the crash."""
    settings = {**_SLOW_COMMITS, **extra_settings, "statement_timeout": f"{_HUNG_SECONDS}s"}
    with start_cluster(build, settings, 100) as cluster:

        def new_client(database: str, name: str) -> Client:
            return stack.enter_context(contextlib.closing(Client(cluster.conninfo, database, name)))

        try:
            yield cluster, new_client
        except TimeoutError:
            raise PgdrillError(f"the {cluster.name} server did not answer for {_HUNG_SECONDS} s") from None
        except psycopg.Error as error:
            cluster.raise_if_failed(grace=2)
            raise PgdrillError(f"the {cluster.name} server failed a client: {error}") from error
