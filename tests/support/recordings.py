"""Small real runs of known loads, kept in tests/fixtures/recordings, and how each was made."""

import contextlib
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field

from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.specs import parse_specs
from pgdrill.system.paths import SCENARIOS
from support import host_incidents, incidents, listener_incidents
from support.attach import open_folder, proxy, server
from support.collect import workbench
from support.programs import FIXTURES, ROOT, pgdrill, pgdrill_process, system_prefix

FOLDER = FIXTURES / "recordings"
DEFAULT_PASSES = "timing,profile,signals,syscalls,waits"


@dataclass(frozen=True)
class Attach:
    """An attach to the host's PostgreSQL while it has a load from `incidents`."""

    start_load: Callable[[incidents.Stage], None]
    seconds: float = 8
    passes: str | None = None
    sql_only: bool = False
    settings: dict[str, str] = field(default_factory=dict)
    build: str = ""  # in place of the host's PostgreSQL

    def record(self, out):
        prefix = provide_builds(parse_specs([f"server={self.build}"]), None)[0].bindir.parent if self.build else None
        with server(prefix, max_connections=300, **self.settings) as target, incidents.Stage(target) as stage:
            dsn = target.dsn
            if self.sql_only:  # Behind a proxy, pgdrill cannot find the server's processes.
                folder = stage.enter_context(open_folder())
                stage.enter_context(proxy(target, f"{folder}/.s.PGSQL.{target.port}"))
                dsn += f" host={folder}"
            self.start_load(stage)
            passes = ["--passes", self.passes] if self.passes else []
            # In this process, the load would be a child of pgdrill's, and its CPU time would count as pgdrill's own.
            pgdrill_process("attach", "--dsn", dsn, "--time", self.seconds, *passes, "--out", out)


@dataclass(frozen=True)
class Collect:
    """A run of one scenario. It is always named `mine`, so that no finding can depend on its name."""

    script: str
    builds: tuple[str, ...] = ("stock",)
    seconds: float = 3
    passes: str = DEFAULT_PASSES
    options: tuple[str, ...] = ()
    sql: str = ""

    def record(self, out):
        with workbench(out.parent) as bench, contextlib.chdir(out.parent):
            specs = [f"--build={build}" for build in self.builds]
            scenario = bench.scenario(self.script, load=self.sql)
            bench.collect(
                scenario, *specs, *self.options, "--out", out, builds=(), passes=self.passes, time=self.seconds
            )


@dataclass(frozen=True)
class Rehearse:
    """A rehearsal of a new attach, with every fix that applies."""

    attach: Attach

    def record(self, out):
        self.attach.record(out.parent / "attach")
        pgdrill_process("rehearse", out.parent / "attach", "--time", 3, "--out", out)


def shipped(name):
    return (SCENARIOS / f"{name}.sh").read_text()


PACKAGED = (f"packaged={system_prefix()}",)

RECORDINGS = {
    # A live server in trouble.
    "pileup": Attach(incidents.pileup),
    "hundred-notifiers": Attach(incidents.hundred_notifiers, seconds=3, passes="timing"),
    "burst": Attach(incidents.burst, seconds=20, passes="timing"),
    "dead-standby": Attach(incidents.dead_standby),
    "storm": Attach(incidents.storm),
    "forgotten-transaction": Attach(incidents.forgotten_transaction),
    "deaf-listener": Attach(incidents.deaf_listener),
    "slow-listener": Attach(incidents.slow_listener),
    "busy-listener": Attach(incidents.busy_listener),
    "idle-listeners": Attach(incidents.idle_listeners),
    "passing-backends": Attach(incidents.passing_backends, seconds=6, passes="signals"),
    "fan-out": Attach(incidents.fan_out),
    "churn": Attach(incidents.churn),
    "pooled-listener": Attach(incidents.pooled_listener),
    "herd": Attach(listener_incidents.herd),
    "pooled-herd": Attach(listener_incidents.pooled_herd, passes="timing"),
    "leak": Attach(listener_incidents.leak, passes="timing"),
    "flapping": Attach(listener_incidents.flapping, seconds=12, passes="timing"),
    "crashed-worker": Attach(listener_incidents.crashed_worker, seconds=12, passes="timing"),
    "long-payloads": Attach(listener_incidents.long_payloads, seconds=5, passes="timing"),
    "full-queue": Attach(
        listener_incidents.full_queue, passes="timing", settings={"max_notify_queue_pages": "64"}, build="release:18"
    ),
    "hoard": Attach(listener_incidents.hoard, seconds=3, passes="timing"),
    "wrong-case": Attach(listener_incidents.wrong_case, seconds=3, passes="timing"),
    "wrong-database": Attach(listener_incidents.wrong_database, seconds=3, passes="timing"),
    # The cause lies outside NOTIFY.
    "cpu-quota": Attach(host_incidents.cpu_quota),
    "neighbour": Attach(host_incidents.neighbour),
    "heavy-queries": Attach(host_incidents.heavy_queries, settings={"compute_query_id": "on"}),
    "connection-storm": Attach(host_incidents.connection_storm),
    "slow-disk": Attach(host_incidents.slow_disk),
    "checkpoints": Attach(host_incidents.checkpoints),
    "little-memory": Attach(host_incidents.little_memory, settings={"shared_buffers": "8MB"}),
    "near-ceiling": Attach(host_incidents.near_ceiling),
    # The same, seen with SQL alone.
    "cpu-quota-by-sql": Attach(host_incidents.cpu_quota, sql_only=True),
    "heavy-queries-by-sql": Attach(host_incidents.heavy_queries, sql_only=True),
    "connection-storm-by-sql": Attach(host_incidents.connection_storm, sql_only=True),
    "pileup-by-sql": Attach(incidents.pileup, seconds=4, sql_only=True),
    "dead-standby-by-sql": Attach(incidents.dead_standby, seconds=4, sql_only=True),
    "forgotten-transaction-by-sql": Attach(incidents.forgotten_transaction, seconds=4, sql_only=True),
    "deaf-listener-by-sql": Attach(incidents.deaf_listener, seconds=4, sql_only=True),
    "idle-listeners-by-sql": Attach(incidents.idle_listeners, seconds=4, sql_only=True),
    "churn-by-sql": Attach(incidents.churn, seconds=4, sql_only=True),
    # A live server that NOTIFY does not hurt.
    "healthy": Attach(incidents.healthy),
    "bursty-listener": Attach(incidents.bursty_listener),
    "listeners-beside-reads": Attach(listener_incidents.listeners_beside_reads, passes="timing"),
    "visitors": Attach(listener_incidents.visitors, seconds=12, passes="timing"),
    "finished-listener": Attach(listener_incidents.finished_listener, passes="timing"),
    "replies": Attach(listener_incidents.replies),
    "shutdown": Attach(listener_incidents.shutdown),
    "busy-host": Attach(host_incidents.busy_host),
    "slow-disk-without-trigger": Attach(host_incidents.slow_disk_without_trigger, seconds=5),
    "job-queue": Attach(incidents.job_queue, seconds=5),
    "pool-in-session-mode": Attach(incidents.pool_in_session_mode, seconds=5),
    "hot-row": Attach(incidents.hot_row, seconds=3, passes="timing"),
    "pileup-without-trigger": Attach(incidents.pileup_without_trigger, seconds=3, passes="timing"),
    "no-load": Attach(incidents.no_load, seconds=1, passes="signals"),
    # Scenarios.
    "1x1": Collect(shipped("1x1")),
    "100x1": Collect(shipped("100x1"), builds=("stock", "nolock")),
    "1x100": Collect(shipped("1x100"), seconds=6),
    "100x100-own": Collect(shipped("100x100-own")),
    "planted-work": Collect(
        shipped("100x1"),
        builds=("stock", *(f"{place}={ROOT}/benchmarks/work-{place}-lock.patch" for place in ("under", "before"))),
        seconds=12,
        passes="timing,waits",
    ),
    "busy-cpus": Collect(shipped("1x100"), passes="timing,profile"),
    "sync-standby": Collect(shipped("sync-standby"), seconds=6, passes="timing,waits"),
    "insert-notify": Collect(shipped("insert-notify"), builds=("stock", "nolock"), passes="timing,signals,waits"),
    # On a fast disk, the flush of a small commit is only a third of the time for which the lock is held.
    "bulky-commits": Collect(
        'measure pgbench -n -c 20 -f "$HERE/load.sql"',
        sql="SELECT pg_logical_emit_message(true, 'x', repeat('x', 100000)), pg_notify('jobs', '');",
        seconds=30,
        passes="waits",
    ),
    "reading-once-a-second": Collect(shipped("1x1"), passes="timing,waits", options=("--param=drain=1s",)),
    "one-slow-of-eleven": Collect(shipped("slow-listener"), passes="timing"),
    "journey-1x100": Collect(shipped("1x100"), builds=PACKAGED, seconds=4, passes="locks,journey"),
    "journey-100x1": Collect(shipped("100x1"), builds=PACKAGED, seconds=4, passes="locks,journey"),
    # For rehearsals.
    "varied": Attach(incidents.varied),
    "rehearsal": Rehearse(Attach(host_incidents.slow_disk)),
}
# The first finding of each recording in which a queue at the commit lock is only the symptom.
CAUSES = {
    "cpu-quota": "cpu-throttled",
    "neighbour": "cpu-contention",
    "heavy-queries": "heavy-queries",
    "connection-storm": "connection-storm",
    "slow-disk": "slow-disk",
    "checkpoints": "checkpoint-pressure",
    "little-memory": "memory-pressure",
    "heavy-queries-by-sql": "heavy-queries",
    "connection-storm-by-sql": "connection-storm",
}


def unpack(name, folder):
    """Return the stored run, as a run folder within `folder`."""
    shutil.unpack_archive(FOLDER / f"{name}.tar.xz", folder / name)
    return folder / name


def results_of(run):
    """Return the results of a run's summary, as `pgdrill summary` gives them."""
    return json.loads(pgdrill("summary", run, "--format", "json").stdout)["results"]


def edit_readings(run, tag, change):
    """Call `change` on the JSON of each stored reading of one kind."""
    for path in run.glob("measurements/*.json"):
        capture = json.loads(path.read_text())
        for reading in capture.get("readings", []):
            if reading["reading"] == tag:
                change(reading)
        path.write_text(json.dumps(capture))


def drop_readings(run, *tags):
    for path in run.glob("measurements/*.json"):
        capture = json.loads(path.read_text())
        capture["readings"] = [reading for reading in capture["readings"] if reading["reading"] not in tags]
        path.write_text(json.dumps(capture))
