"""Get a share of an overloaded host's CPU, and wake on time beside a load.

Among a hundred runnable backends, pgdrill's few seconds of work would take minutes, with its probes attached all the
while. A higher priority gets the same work done sooner.
"""

import contextlib
import math
import os
import signal
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from pgdrill.system.kernel import die_with_parent

_CPU_SHARE = 1 / 3  # of one CPU
_MIN_OVERLOAD_TASKS = 4  # runnable tasks for each CPU
_NICE_STEP = 1.25  # the ratio of the scheduler's weights for adjacent nice values
_AUTOGROUPS = Path("/proc/sys/kernel/sched_autogroup_enabled")

_autogroup_nice = 0  # what claim_cpu_share chose, if the kernel has autogroups


def nice_for(runnable_tasks: float) -> int:
    """Return the nice value that gets `_CPU_SHARE` of a CPU against so many other tasks, or 0 if they are few."""
    weight = runnable_tasks * _CPU_SHARE / (1 - _CPU_SHARE)
    return 0 if runnable_tasks < _MIN_OVERLOAD_TASKS else max(-20, -round(math.log(weight, _NICE_STEP)))


def claim_cpu_share() -> None:
    """As root on an overloaded host, raise the priority of this process and its children. Call before any thread."""
    global _autogroup_nice
    nice = nice_for(_runnable() / (os.cpu_count() or 1)) if os.geteuid() == 0 else 0
    if not nice:
        return
    try:
        os.setpriority(os.PRIO_PROCESS, 0, nice)
    except PermissionError:  # root in a container
        return
    if _AUTOGROUPS.exists() and int(_AUTOGROUPS.read_text()):
        _autogroup_nice = nice
        if child := os.fork():  # The child gets a session of its own: pgdrill must not renice its caller's.
            _proxy_for(child)
        os.setsid()
        die_with_parent(signal.SIGKILL)
        renice_session(os.getpid())


def limit_numpy_threads() -> None:
    """Call this before numpy is imported. It would start a thread for each other CPU, and each spins for 0.1 s."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def renice_session(pid: int) -> None:
    """Pass the claimed priority on to a process's new session: with autogroups, sessions share the CPU first."""
    if _autogroup_nice:
        with contextlib.suppress(OSError):
            Path(f"/proc/{pid}/autogroup").write_text(str(_autogroup_nice))


@contextlib.contextmanager
def realtime_priority() -> Iterator[None]:
    """Run ahead of every ordinary process, if permitted. Use this only for code that sleeps nearly all the time."""
    policy, priority = os.sched_getscheduler(0), os.sched_getparam(0)
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    try:
        yield
    finally:
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(0, policy, priority)


def _runnable() -> float:
    """Count the other runnable tasks. The load average would lag by a minute, and count sleeps on disk too."""
    counts = []
    for _ in range(5):
        counts.append(int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1)
        time.sleep(0.01)
    return statistics.median(counts)


def _proxy_for(child: int) -> NoReturn:
    """Forward stop signals to the child, and exit the way that it does."""
    for stop_signal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, lambda signum, _: os.kill(child, signum))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)
