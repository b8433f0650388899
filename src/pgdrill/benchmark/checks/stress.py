"""pgdrill's own checks: delivery under concurrent LISTEN, UNLISTEN, rollback and disconnect, and the queue's size."""

import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import psycopg

from pgdrill.benchmark.checks.clients import CHANNELS, PATIENCE_SECONDS, Actor, Client
from pgdrill.benchmark.checks.commit_records import KEEP_WAL, commit_records
from pgdrill.benchmark.checks.history import History, judge
from pgdrill.benchmark.checks.order import Order
from pgdrill.benchmark.checks.result import CheckResult
from pgdrill.errors import PgdrillError
from pgdrill.postgres.builds.build import Build
from pgdrill.postgres.servers.cluster import Cluster, start_cluster
from pgdrill.system import progress
from pgdrill.system.process import wait_until

_HOME, _AWAY = "postgres", "template1"
_NOTIFIER = [*["notify", "notify", "notify", "write"] * 4, "bulk"]
_CHURNER = ["listen", "listen", "listen", "listen", "unlisten", "unlisten", "unlisten_all", "dawdle", "notify"]
_CAST: list[tuple[str, str, list[str], list[str]]] = [
    # The name, the database, the statements that it runs, and the channels that it starts with.
    *[("notifier", _HOME, _NOTIFIER, [])] * 5,
    *[("churner", _HOME, _CHURNER, [])] * 6,
    ("notifier", _AWAY, _NOTIFIER, []),
    ("churner", _AWAY, _CHURNER, []),
    ("steady", _HOME, [], CHANNELS),
    ("steady", _HOME, [], CHANNELS[:1]),
    ("steady", _AWAY, [], CHANNELS[:2]),
]
_TRANSACTIONS_A_ROUND = 5
_LEAST_ROUNDS = 25  # a starved host plays so few in the time given that any order would pass
_SLOW_COMMITS = {"commit_delay": "1000", "commit_siblings": "0"}  # also where the disk is memory
_HUNG_SECONDS = 120

_QUEUE_PAGES = 1 << 20  # the capacity; since PostgreSQL 17, its default
_PAGES_SENT = 100
_BATCH = "DO $$ BEGIN FOR i IN 1..500 LOOP PERFORM pg_notify('busy', repeat('x', 200)); COMMIT; END LOOP; END $$"
_MOST_BATCHES = 200
_PAGES_ALLOWED = 32


def check_delivery(build: Build, seconds: float, order: Order = Order.VISIBILITY) -> list[CheckResult]:
    """Play in short rounds. After each the server is quiet, and everybody must get what they are owed."""
    history = History()
    by_wal = order is Order.COMMIT_RECORD
    # In reverse: the server's end frees any thread that waits for it, and only then may connections close.
    with (
        contextlib.ExitStack() as clients,
        ThreadPoolExecutor(len(_CAST)) as pool,
        _server(build, clients, KEEP_WAL if by_wal else {}) as (cluster, new_client),
        commit_records(build, cluster) if by_wal else contextlib.nullcontext() as history.commit_records,
    ):
        actors = []
        for seed, (name, database, menu, channels) in enumerate(_CAST):
            actors.append(Actor(new_client(database, f"{name}_{seed}"), history, menu, seed))
            actors[-1].listen(channels)
        with progress.task("Checking delivery under stress", seconds) as task:
            while task.done < seconds and not any(hearing.missed for hearing in history.hearings):
                quiet = time.monotonic()
                for played in [pool.submit(actor.play, quiet, _TRANSACTIONS_A_ROUND) for actor in actors]:
                    played.result(_HUNG_SECONDS)
                list(pool.map(Actor.await_owed, actors))
                task.update(advance=min(time.monotonic() - quiet, seconds / _LEAST_ROUNDS))
    return judge(history)


def check_queue(build: Build) -> CheckResult:
    """Listeners that are never notified must not hold the queue back."""
    with contextlib.ExitStack() as clients, _server(build, clients, {}) as (_, new_client):
        for number, database in enumerate([_HOME, _AWAY] * 3):
            new_client(database, f"idle_{number}").connection.execute(f"LISTEN idle_{number}")
        notifier = new_client(_HOME, "notifier")
        run = notifier.connection.execute

        def pages() -> int:
            return round(float(next(run("SELECT pg_notification_queue_usage()"))[0]) * _QUEUE_PAGES)

        # Builds differ in what a notification takes up, so a stalled listener shows when there are enough.
        gauge = new_client(_HOME, "gauge")
        gauge.connection.execute("LISTEN busy")
        gauge.connection.execute("BEGIN")
        for _batch in range(_MOST_BATCHES):
            run("BEGIN ISOLATION LEVEL SERIALIZABLE; NOTIFY busy")
            notifier.doom()  # an entry that no commit moves anybody past
            notifier.commit()
            run(_BATCH)
            if (sent := pages()) >= _PAGES_SENT:
                break
        else:
            return CheckResult("queue", None, f"a stalled listener held only {sent} pages, too few to tell")
        gauge.close()
        emptied = wait_until(lambda: pages() <= _PAGES_ALLOWED, PATIENCE_SECONDS, 0.05)
        return CheckResult("queue", emptied, f"idle listeners hold {pages()} of {sent} pages")


@contextlib.contextmanager
def _server(
    build: Build, clients: contextlib.ExitStack, more: dict[str, str]
) -> Iterator[tuple[Cluster, Callable[[str, str], Client]]]:
    """A server and a way to connect to it. A client's error is explained by the server's crash, if there was one."""
    settings = {**_SLOW_COMMITS, **more, "statement_timeout": f"{_HUNG_SECONDS}s"}
    with start_cluster(build, settings, 100) as cluster:

        def new_client(database: str, name: str) -> Client:
            return clients.enter_context(contextlib.closing(Client(cluster.conninfo, database, name)))

        try:
            yield cluster, new_client
        except TimeoutError:
            raise PgdrillError(f"the {cluster.name} server did not answer for {_HUNG_SECONDS} s") from None
        except psycopg.Error as error:
            cluster.raise_if_failed(grace=2)
            raise PgdrillError(f"the {cluster.name} server failed a client: {error}") from error
