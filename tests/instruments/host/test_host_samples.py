"""What is sampled of a real host, against the kernel's own counters."""

import os
import subprocess
import sys

import psutil
import pytest
from support import host_incidents
from support.attach import attach, readings, server
from support.incidents import Stage
from support.programs import eventually

from pgdrill.instruments.host.readings import HostSamples
from pgdrill.instruments.host.work import WorkMeter
from pgdrill.postgres.servers.clients import local_clients

BURN = "import time\nwhile time.process_time() < {}: pass\n"


def test_a_child_that_ends_is_counted_once():
    """The kernel adds all its time to its parent's, although the first reading has had most of that."""
    script = BURN.format(0.3) + "print(flush=True); input()\n" + BURN.format(0.4)
    meter = WorkMeter()
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        first = meter.read()[child.pid]
        child.communicate(b"\n")
    assert first.is_new and first.cpu == pytest.approx(0.3, abs=0.05)
    assert meter.read()[os.getpid()].children_cpu == pytest.approx(0.1, abs=0.06)


@pytest.mark.tracing
@pytest.mark.parametrize("host", ["", "127.0.0.1"], ids=["socket", "tcp"])
def test_the_program_at_the_other_end_of_a_session_is_found(host):
    with server(tcp=True) as target, target.connect(**({"host": host} if host else {})) as session:
        assert local_clients([session.info.backend_pid], {os.getpid(), os.getppid()}) == {os.getpid()}


@pytest.mark.tracing
def test_the_limits_of_a_real_cgroup_are_recorded(tmp_path):
    with server() as target, Stage(target) as stage:
        stage.load("reports", "SELECT count(*) FROM generate_series(1, 100000)", 2)
        host_incidents.limit_writes(stage, 5000)
        cgroup = host_incidents.limit_cpu(stage, 0.05)
        eventually(lambda: "nr_throttled 0\n" not in (cgroup / "cpu.stat").read_text())
        result = attach(target.dsn, tmp_path, "--passes", "timing", "--redact", seconds=3)
        used = sum(sum(child.cpu_times()[:2]) for child in psutil.Process(target.postmaster).children())
    samples = [sample for reading in readings(tmp_path, HostSamples) for sample in reading.samples]
    assert {sample.cpu.quota for sample in samples} == {0.05}
    assert {(limit.unit, limit.per_second) for sample in samples for limit in sample.disk.limits} == {("writes", 5000)}
    assert 0 < sum(sample.cpu.server for sample in samples) <= used + 0.1
    assert result["host"]["throttled"] > 0
    assert not [use.name for sample in samples for use in sample.programs if not use.name.startswith("x")]
