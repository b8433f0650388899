"""Choose the CPUs on which a side's processes run.

With one client, the throughput is set by which processes share a CPU: a wake-up on another CPU costs several times one
on the same, above all on a VM. The scheduler decides that by chance and keeps to it for seconds, so two servers of one
build differ by a quarter. With many clients the chances even out.
"""

import contextlib
import os
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import chain

from msgspec.structs import replace

from pgdrill.benchmark.loads.side import Side
from pgdrill.runs.schema import Conditions
from pgdrill.system.cores import allowed_cores


class Pin(StrEnum):
    AUTO = "auto"
    APART = "apart"
    NONE = "none"


def place(side: Side, pin: Pin, pgbench: int | None = None, backends: Sequence[int] = ()) -> Conditions:
    """Pin a side's processes, with a steady load's `pgbench` and `backends`. Later ones inherit their parent's CPUs."""
    cpus, helpers = sorted(os.sched_getaffinity(0)), [side.listeners.pid, *side.standby_pids()]
    if pin is Pin.APART:
        server, clients = split_cores()
        _set_affinity(side.cluster.target.pids(), server)
        _set_affinity([side.shell.pid, *side.shell.descendants(), *helpers], clients)
        placement = f"the server on {_describe(server)}, its clients on {_describe(clients)}"
        return replace(side.conditions, pin="apart", placement=placement, server_cpus=len(server))
    if pin is Pin.NONE or len(cpus) < 2 or pgbench is None or len(backends) != 1:
        return replace(side.conditions, server_cpus=len(cpus))

    # The WAL writer counts too: it is woken at nearly every commit.
    server = [pid for pid in side.cluster.target.pids() if pid != side.cluster.target.postmaster]
    listeners = [listener.pid for listener in side.listeners.all]
    if len(listeners) < 2:
        _set_affinity([pgbench, *server, *helpers], cpus[-1:])
        return replace(side.conditions, pin="fixed", placement=f"all on CPU {cpus[-1]}", server_cpus=1)
    _set_affinity([pgbench, *server], cpus[:1])
    _set_affinity(helpers, cpus[1:2])
    for number, pid in enumerate(listeners, 1):
        _set_affinity([pid], [cpus[number % len(cpus)]])
    others = f"their client on CPU {cpus[1]}, the rest on CPU {cpus[0]}"
    placement = f"listeners dealt out over {_describe(cpus)}, {others}"
    return replace(side.conditions, pin="fixed", placement=placement, server_cpus=len(cpus))


def split_cores() -> tuple[list[int], list[int]]:
    """Return the CPUs of the server and those of its clients. The threads of one core stay together."""
    cores = allowed_cores()
    half = (len(cores) + 1) // 2
    return sorted(chain(*cores[:half])), sorted(chain(*cores[half:]))


def allowed_cpus(pid: int) -> set[int]:
    with contextlib.suppress(ProcessLookupError):
        return os.sched_getaffinity(pid)
    return set()


def _set_affinity(pids: Iterable[int], cpus: Sequence[int]) -> None:
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
                os.sched_setaffinity(int(thread), cpus)


def _describe(cpus: Sequence[int]) -> str:
    if len(cpus) > 2 and cpus[-1] - cpus[0] == len(cpus) - 1:
        return f"CPUs {cpus[0]} to {cpus[-1]}"
    return f"{'CPUs' if len(cpus) > 1 else 'CPU'} {', '.join(map(str, cpus))}"
