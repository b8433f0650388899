"""A real server under a known load, for recorders to record."""

import contextlib
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil

from pgdrill.benchmark.loads.client.listeners import Listeners, start_listeners
from pgdrill.benchmark.loads.client.program import client_program
from pgdrill.benchmark.loads.verbs import parse_listeners
from pgdrill.capture import engine
from pgdrill.capture.engine import Recording
from pgdrill.capture.prerequisites import with_tracefs
from pgdrill.capture.recorder import Setup
from pgdrill.capture.window import Window
from pgdrill.instruments.host.machine import describe_host
from pgdrill.instruments.waits.sampler import ActivitySampler
from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.specs import parse_specs
from pgdrill.postgres.servers.cluster import Cluster, start_cluster
from pgdrill.runs.schema import Cell, Load, Manifest
from pgdrill.runs.writer import write_run
from pgdrill.system.cgroups import cgroup_mount
from pgdrill.system.process import run, spawn, wait_until
from pgdrill.system.scratch import scratch_folder
from support.programs import system_prefix

SHARED_CHANNEL = "NOTIFY channel_0"
OWN_CHANNEL = "NOTIFY channel_:client_id;"


@dataclass
class Rig:
    cluster: Cluster
    listeners: Listeners

    def load(self, clients, each, script=SHARED_CHANNEL):
        """Run pgbench, and wait until listeners have everything and its backends are gone."""
        offset, received = self.cluster.log_size(), self.listeners.tally().received
        argv = [system_prefix() / "bin" / "pgbench", "-n", "-c", str(clients), "-t", str(each), "-f", "-"]
        run(argv, feed=script.encode(), env=self.cluster.env, timeout=120)
        channels = [f"channel_{client if script == OWN_CHANNEL else 0}" for client in range(clients)]
        listened = [name for listener in self.listeners.all for _, name in listener.channels]
        due = each * sum(map(channels.count, listened)) if "NOTIFY" in script else 0
        assert wait_until(lambda: self.listeners.tally().received >= received + due, 60)
        new = re.findall(r"^(\d+) .*connection authorized.*pgbench", self.cluster.log_since(offset), re.MULTILINE)
        notifiers = list(map(int, new))
        assert wait_until(lambda: not any(map(psutil.pid_exists, notifiers)), 60)
        roles = dict.fromkeys(notifiers, "notifier") | {listener.pid: "listener" for listener in self.listeners.all}
        return Load(seconds=1, transactions=clients * each, notifications=clients * each), roles

    def notify_and_wait(self, session):
        """Send one notification on the shared channel, and wait until every listener has it."""
        due = self.listeners.tally().received + len(self.listeners.all)
        session.execute(SHARED_CHANNEL)
        assert wait_until(lambda: self.listeners.tally().received >= due, 60)


@contextlib.contextmanager
def own_copy_of_the_server():
    """Yield a prefix with a copy of the system's postgres.

    A uprobe is set on a file, so another test's would slow a server that shares the file, and break its stacks.
    """
    with scratch_folder() as prefix:
        prefix.chmod(0o755)
        shutil.copytree(system_prefix() / "bin", prefix / "bin")
        (prefix / "lib").symlink_to(system_prefix() / "lib")
        yield prefix


@contextlib.contextmanager
def rig(listeners=0, *, own_channels=False, prefix=None):
    [build] = provide_builds(parse_specs([f"test={prefix or system_prefix()}"]), None)
    with (
        start_cluster(build, {"autovacuum": "off"}, listeners + 120) as cluster,
        start_listeners(client_program(), cluster.env) as client,
    ):
        for number in range(listeners):
            client.add(parse_listeners(["1", "--channel", f"channel_{number if own_channels else 0}"]), 0)
        yield Rig(cluster, client)


@contextlib.contextmanager
def stuck_commit(cluster, holder):
    """Keep a commit waiting for an absent standby, with the commit lock held. Yield a function that queues others."""
    with cluster.target.connect() as admin, ThreadPoolExecutor() as threads:

        def standby(name):
            admin.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
            admin.execute("SELECT pg_reload_conf()")

        def is_stuck():
            """The setting takes a moment to apply, and commits get through until it does."""
            if not commits or commits[-1].done():
                commit = "INSERT INTO stuck DEFAULT VALUES; NOTIFY secret_channel, 'secret payload'"
                commits.append(threads.submit(holder.execute, commit))
            return "IPC/SyncRep" in ActivitySampler(admin).sample().events.values()

        def queue(*waiters):
            commits.extend(threads.submit(waiter.execute, "NOTIFY secret_channel") for waiter in waiters)
            assert wait_until(lambda: len(ActivitySampler(admin).sample().lock_waiters) == len(waiters), 30)

        commits = []
        holder.execute("CREATE TABLE IF NOT EXISTS stuck ()")
        try:
            standby("absent")
            assert wait_until(is_stuck, 30)
            yield queue
        finally:
            standby("")
    for commit in commits:
        commit.result()


def last_output(probe):
    """Press Ctrl-C on a bpftrace, and return what it prints."""
    probe.send_signal(signal.SIGINT)
    try:
        return probe.communicate(timeout=10)[0]
    except subprocess.TimeoutExpired:  # bpftrace 0.17 now and then overlooks a signal
        probe.terminate()
        return probe.communicate(timeout=60)[0]


def record(folder, target, recorders, run_load, **options):
    """Record one window into a new run folder."""
    manifest = Manifest(kind="collect", pgdrill="test", started="", command=[], host=describe_host())
    with write_run(folder, manifest) as writer:
        window, cell = Window("test", tuple(recorders)), Cell(scenario="test", build="test")
        return engine.record(Recording(window, Setup(target, seconds=3, **options), cell, writer.run, "test"), run_load)


def reading(result, kind):
    readings = result.readings_of(kind)
    assert len(readings) == 1, result.not_measured
    return readings[0]


@contextlib.contextmanager
def perf_stat(cgroup, event):
    """Count a tracepoint in a cgroup, with no part of pgdrill's probes. The count is in the list afterwards."""
    argv = ["perf", "stat", "-x,", "-a", "-e", event, "-G", cgroup.relative_to(cgroup_mount())]
    argv += ["--", "sh", "-c", "echo; cat"]
    pipe, counts = subprocess.PIPE, []
    with spawn(with_tracefs(argv), stdin=pipe, stdout=pipe, stderr=pipe) as perf:
        assert perf.stdout.readline(), perf.stderr.read()
        yield counts
        counts.append(int(perf.communicate(timeout=60)[1].decode().split(",")[0]))


def folded(folder, stacks):
    lines = (line.rpartition(" ") for line in (folder / stacks.path).read_text().splitlines())
    return {tuple(stack.split(";")): int(weight) for stack, _, weight in lines}


def weight(stacks, *names):
    return sum(amount for stack, amount in stacks.items() if set(names) <= set(stack))
