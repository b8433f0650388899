"""Get a share of a swamped host's CPU, and wake on time beside a load.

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

_SHARE = 1 / 3  # of one CPU
_SWAMPED = 4  # runnable tasks for each CPU
_NICE_STEP = 1.25  # the scheduler's weights, from one nice value to the next
_AUTOGROUPS = Path("/proc/sys/kernel/sched_autogroup_enabled")

_claimed = 0


def nice_for(crowd: float) -> int:
    """The nice value that gets `_SHARE` of a CPU which `crowd` other tasks want. 0 unless they swamp it."""
    weight = crowd * _SHARE / (1 - _SHARE)
    return 0 if crowd < _SWAMPED else max(-20, -round(math.log(weight, _NICE_STEP)))


def claim_cpu_share() -> None:
    """As root on a swamped host, raise the priority of this process and its children. Call it before any thread."""
    global _claimed
    if os.geteuid() != 0 or not (nice := nice_for(_runnable() / (os.cpu_count() or 1))):
        return
    try:
        os.setpriority(os.PRIO_PROCESS, 0, nice)
    except PermissionError:  # root in a container
        return
    if _AUTOGROUPS.exists() and int(_AUTOGROUPS.read_text()):
        _claimed = nice
        _leave_session()
        share_with_session(os.getpid())


def share_with_session(pid: int) -> None:
    """With autogroups, the CPU is shared among sessions first. Call it for a process that has just made its own."""
    if _claimed:
        with contextlib.suppress(OSError):
            Path(f"/proc/{pid}/autogroup").write_text(str(_claimed))


@contextlib.contextmanager
def realtime_priority() -> Iterator[None]:
    """Where that is allowed, run ahead of every ordinary process. Only for code that sleeps nearly all the time."""
    policy, priority = os.sched_getscheduler(0), os.sched_getparam(0)
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    try:
        yield
    finally:
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(0, policy, priority)


def _runnable() -> float:
    """Now, since the load average lags by a minute and counts sleeps on disk too."""
    counts = []
    for _ in range(5):
        counts.append(int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1)
        time.sleep(0.01)
    return statistics.median(counts)


def _leave_session() -> None:
    """The caller's session is not pgdrill's to renice. The work goes on in a child, for which this process stands."""
    if child := os.fork():
        _stand_for(child)
    os.setsid()
    die_with_parent(signal.SIGKILL)


def _stand_for(child: int) -> NoReturn:
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda signum, _: os.kill(child, signum))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)
