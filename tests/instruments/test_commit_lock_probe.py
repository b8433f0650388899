"""commit-lock.bt at the edge of its window."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

import psycopg
import pytest
from support.probes import last_output, rig, stuck_commit

from pgdrill.capture.prerequisites import with_tracefs
from pgdrill.capture.probe_output import read_maps
from pgdrill.system.paths import PROBES
from pgdrill.system.process import spawn

pytestmark = pytest.mark.tracing


def toggle_gate():
    name = Path("/proc/self/comm")
    name.write_text(name.read_text().strip())


def test_the_opening_of_a_window_is_no_release_of_the_lock():
    with (
        rig() as server,
        psycopg.connect(server.cluster.conninfo, autocommit=True) as holder,
        psycopg.connect(server.cluster.conninfo, autocommit=True) as waiter,
    ):
        pid = server.cluster.target.postmaster
        argv = ["bpftrace", "-f", "json", "-B", "line", PROBES / "commit-lock.bt", pid, f"/proc/{pid}/exe", os.getpid()]
        with contextlib.ExitStack() as tracing:
            with stuck_commit(server.cluster, holder) as queue:
                probe = tracing.enter_context(spawn(with_tracefs(list(map(str, argv))), stdout=subprocess.PIPE))
                assert any(b"Ctrl-C" in line for line in probe.stdout)
                queue(waiter)
                toggle_gate()
                time.sleep(0.5)
                before_the_release = time.monotonic_ns()
            toggle_gate()
            since_the_release = time.monotonic_ns() - before_the_release
            maps = read_maps(last_output(probe).decode())
    assert maps.scalar("@wait_total_ns") > 0.5e9
    assert maps.scalar("@passing_ns") <= since_the_release
