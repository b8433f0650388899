"""Trouble whose cause lies outside NOTIFY, beside a notifying load that is healthy by itself. These need root."""

import contextlib
import os
import shutil
import subprocess

import psutil

from pgdrill.instruments.host.disk import WalDisk
from pgdrill.system.cgroups import cgroup_lineage
from support.attach import open_folder
from support.programs import eventually

INSERT = "INSERT INTO sales (body) VALUES ('x')"


def confine(stage, controller, v1, v2):
    """Move the server into a new cgroup with these limits, which are given for both versions of cgroups."""
    postmaster = psutil.Process(stage.target.postmaster)
    old, *_ = lineage = cgroup_lineage(postmaster.pid, controller)
    is_v1 = (old / "tasks").exists()
    cgroup = (old if is_v1 else lineage[-1]) / f"attach-test-{postmaster.pid}"  # In v2, only leaves hold processes.

    def move(pids, destination):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                (destination / "cgroup.procs").write_text(str(pid))

    def remove():
        move((cgroup / "cgroup.procs").read_text().split(), old)
        with contextlib.suppress(OSError):
            cgroup.rmdir()
        return not cgroup.exists()

    cgroup.mkdir()
    stage.callback(eventually, remove)
    for name, value in (v1 if is_v1 else v2).items():
        (cgroup / name).write_text(str(value))
    move([postmaster.pid], cgroup)
    move([child.pid for child in postmaster.children()], cgroup)
    return cgroup


def limit_cpu(stage, cpus):
    quota = round(cpus * 100_000)
    return confine(stage, "cpu", {"cpu.cfs_quota_us": quota}, {"cpu.max": f"{quota} 100000"})


def limit_writes(stage, per_second):
    disk = WalDisk.of(stage.target.postmaster).limited_devices[0]
    v1, v2 = {"blkio.throttle.write_iops_device": f"{disk} {per_second}"}, {"io.max": f"{disk} wiops={per_second}"}
    return confine(stage, "blkio", v1, v2)


def spin(stage, name, count):
    """Start busy processes of this name. Each has a session of its own, and so a full share of a CPU."""
    program = shutil.copy("/bin/bash", stage.enter_context(open_folder()) / name)
    argv = ["setpriv", "--pdeathsig", "KILL", program, "-c", "while :; do :; done", "SECRET-argument"]
    for _ in range(count):
        stage.callback(stage.enter_context(subprocess.Popen(argv, start_new_session=True)).kill)


def shop(stage, rate=500):
    stage.table("sales", "sold")
    stage.listeners("till", 1, "sold")
    stage.load("shop", INSERT, 16, f"--rate={rate}")


def cpu_quota(stage):
    shop(stage)
    limit_cpu(stage, 0.05)


def neighbour(stage):
    shop(stage)
    spin(stage, "archiver", 16 * os.cpu_count())


def busy_host(stage):
    """The CPUs are full, and the server keeps up."""
    shop(stage, rate=200)
    spin(stage, "archiver", os.cpu_count())


def heavy_queries(stage):
    shop(stage)
    query = "SELECT sum(n), 'SECRET-literal' FROM generate_series(1, 87654) n"
    stage.load("reports", query, 16 * os.cpu_count())


def connection_storm(stage):
    shop(stage, rate=1500)
    stage.start_load("web", "SELECT 1", 16 * os.cpu_count(), "--connect", f"--jobs={16 * os.cpu_count()}")


def slow_disk(stage):
    shop(stage)
    limit_writes(stage, 300)


def slow_disk_without_trigger(stage):
    shop(stage)
    stage.sql("DROP TRIGGER tell ON sales")
    limit_writes(stage, 300)


def checkpoints(stage):
    """A bulk update fills a small max_wal_size again and again."""
    stage.sql("CREATE TABLE stock AS SELECT n, repeat('x', 1000) AS body FROM generate_series(1, 30000) n")
    stage.sql("ALTER SYSTEM SET max_wal_size = '32MB'")
    stage.sql("SELECT pg_reload_conf()")
    shop(stage, rate=3000)
    stage.load("loader", "UPDATE stock SET n = n + 1")


def little_memory(stage):
    """What is read does not fit into the memory that the server may use. It needs small shared_buffers."""
    limit = 64 << 20
    confine(stage, "memory", {"memory.limit_in_bytes": limit}, {"memory.max": limit})
    stage.sql("CREATE TABLE stock AS SELECT n, repeat('x', 1000) AS body FROM generate_series(1, 200000) n")
    shop(stage, rate=3000)
    stage.load("catalog", "SELECT count(*) FROM stock", 2)


def near_ceiling(stage):
    """A commit takes two writes, or a little more, so the disk allows about 460 a second."""
    shop(stage, rate=365)
    limit_writes(stage, 1000)
