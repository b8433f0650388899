"""On a swamped host, attach takes a share of the CPU, and changes the priority of nothing but itself."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.programs import eventually

from pgdrill.system import priority

AUTOGROUPS = Path("/proc/sys/kernel/sched_autogroup_enabled")
WORKER = """
import os, sys
from subprocess import PIPE
from pgdrill.system import priority
from pgdrill.system.process import spawn
priority._runnable = lambda: 6 * os.cpu_count()
priority.claim_cpu_share()
with spawn(["sh", "-c", "read started; nice; cat /proc/self/autogroup"], stdin=PIPE, stdout=PIPE) as tracer:
    print(os.getpid(), *tracer.communicate(b"\\n")[0].decode().split(), flush=True)
sys.exit(int(input()))
"""


@pytest.mark.parametrize(("crowd", "nice"), [(0, 0), (3.5, 0), (4, -3), (50, -14), (5000, -20)])
def test_the_priority_grows_with_the_crowd(crowd, nice):
    assert priority.nice_for(crowd) == nice


def autogroup():
    path = Path("/proc/self/autogroup")
    return path.read_text() if path.exists() else None


def test_runnable_processes_are_counted():
    with contextlib.ExitStack() as stack:
        for _ in range(12):
            loop = stack.enter_context(subprocess.Popen(["chrt", "--idle", "0", "sh", "-c", "while :; do :; done"]))
            stack.callback(loop.kill)
        assert priority._runnable() >= 8, "a few may still be starting"


@pytest.mark.tracing
@pytest.mark.parametrize("ending", [3, -signal.SIGTERM, -signal.SIGKILL])
def test_the_share_reaches_tracers_and_the_ending_reaches_the_caller(ending):
    before, pipe = autogroup(), subprocess.PIPE
    with contextlib.ExitStack() as stack:
        front = stack.enter_context(subprocess.Popen([sys.executable, "-c", WORKER], stdin=pipe, stdout=pipe))
        stack.callback(front.kill)
        pid, nice, *group = front.stdout.readline().split()
        worker = psutil.Process(int(pid))
        assert int(nice) == priority.nice_for(6) < 0
        if AUTOGROUPS.exists() and int(AUTOGROUPS.read_text()):
            assert worker.pid != front.pid and group[-1] == nice
        assert autogroup() == before

        if ending < 0:
            front.send_signal(-ending)
        else:
            os.write(front.stdin.fileno(), b"3\n")
        assert front.wait(30) == ending
        eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_numpy_starts_no_threads_that_would_spin_beside_the_server():
    script = "import os, pgdrill.cli.verbs.attach as verb; verb.limit_numpy_threads(); import numpy; "
    script += "print(len(os.listdir('/proc/self/task')))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "1\n"
