"""A live server and its host as series over clock time. The fields are the keys of `live.timeline` in the JSON."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pgdrill.instruments.host.readings import HostSample
from pgdrill.instruments.host.totals import host_samples
from pgdrill.instruments.waits.commit_lock import other_waits
from pgdrill.instruments.waits.readings import WaitSample
from pgdrill.live.activity.workload import workload
from pgdrill.runs.schema import Capture

Series = list[tuple[float, float]]  # pairs of a Unix time and a value


@dataclass(frozen=True)
class Timeline:
    lock_waiters: Series
    other_waiters: Series  # for any other lock
    queue_usage: Series
    notifies_per_second: Series  # at both edges of each window
    connections_per_second: Series
    checkpoints: Series  # the number since the point before
    host: dict[str, Series]  # by the names in `_host_figures`, at the middle of each sample


def find_timeline(captures: Sequence[Capture], samples: Sequence[WaitSample]) -> Timeline:
    notify_rates: Series = []
    for capture in captures:
        load = capture.load
        if load and load.notifications is not None and load.seconds and capture.start and capture.end:
            notify_rates += [(edge, load.notifications / load.seconds) for edge in (capture.start, capture.end)]
    host: defaultdict[str, Series] = defaultdict(list)
    for host_sample in host_samples(captures):
        for name, value in _host_figures(host_sample):
            host[name].append((host_sample.start + host_sample.seconds / 2, value))
    counted = itertools.pairwise(sample for sample in samples if sample.counters)
    steps = [(later.at, step) for earlier, later in counted if (step := workload([earlier, later]))]
    rates = ((at, step.connections_per_second) for at, step in steps)
    return Timeline(
        lock_waiters=[(sample.at, sample.lock_waiters) for sample in samples],
        other_waiters=[(sample.at, _other_lock_waiters(sample)) for sample in samples],
        queue_usage=[(sample.at, sample.queue_usage) for sample in samples if sample.queue_usage is not None],
        notifies_per_second=notify_rates,
        connections_per_second=[(at, rate) for at, rate in rates if rate is not None],
        checkpoints=[(at, step.timed_checkpoints + step.requested_checkpoints) for at, step in steps],
        host=dict(host),
    )


def _other_lock_waiters(sample: WaitSample) -> int:
    return sum(wait.sessions for wait in other_waits(sample) if wait.event.startswith("Lock/"))


def _host_figures(sample: HostSample) -> Iterator[tuple[str, float]]:
    """Yield shares of the CPUs' time, shares of the clock time, mean numbers, and rates."""
    cpu, seconds = sample.cpu, sample.seconds
    uses = {"server": cpu.server, "clients": cpu.clients, "other_programs": sample.other_programs, "steal": cpu.steal}
    yield from ((name, used / sample.capacity) for name, used in uses.items())
    yield "throttled", cpu.throttled / seconds
    yield "cpu_queue", cpu.queued / seconds
    yield "major_faults_per_second", sample.memory.major_faults / seconds
    yield "available_bytes", sample.memory.available_bytes
    yield "swapped_bytes_per_second", sample.memory.swapped_bytes / seconds
    if pressure := sample.pressure:
        stalls = {"cpu_pressure": pressure.cpu, "io_pressure": pressure.io, "memory_pressure": pressure.memory}
        yield from ((name, min(1, stalled / seconds)) for name, stalled in stalls.items())
    if disk := sample.disk:
        yield "disk_queue", disk.queue_seconds / seconds
        if disk.writes:
            yield "disk_write_ms", 1000 * disk.write_seconds / disk.writes
        if disk.limits:
            yield "disk_limit_used", max(limit.count / limit.per_second / seconds for limit in disk.limits)
