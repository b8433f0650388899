"""The limits that physics sets on each reading. One that breaks them is an artefact of its tool, and is left out.

They are checked when a reading is taken, and again when a stored one is read. They are wide, so that no true reading
is ever refused.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pgdrill.runs import schema
from pgdrill.runs.schema import Block, Capture, Histogram, Load, Manifest, Measurement, Notice, Reading

_MARGIN, _MARGIN_SECONDS = 1.1, 0.5  # A window's edges are not timed by the tool that measures within it.
_HEAD_START_SECONDS = 120  # A wait that ends in a window may have begun at any time since the probe was attached.
_EVENTS_A_SECOND = 2e7  # for each CPU. No system call takes under 50 ns.
_SPARE_PROCESSES = 300  # The server's own, and a scenario's other sessions.
_DEEPEST_RECURSION = 100
_SURELY_SIGNALLED = 20  # notifications that reached another session
_WEIGHT = re.compile(rb" (\d{1,30})$", re.MULTILINE)

Limit = tuple[str, float, float]
"""A quantity's name, its value, and the most that it can be."""


@dataclass(frozen=True)
class _Extent:
    seconds: float
    processes: int
    cpus: int


def drop_impossible(measurement: Measurement, manifest: Manifest) -> None:
    """Takes out what breaks its limits, and records why it is missing."""
    if isinstance(measurement, Block):
        for side in measurement.sides:
            for timed in side.slices:
                side.warnings += _drop_cpu_time(timed, _extent(timed.seconds, timed, manifest))
        return
    if not (load := measurement.load):
        return
    span = measurement.end - measurement.start if measurement.start and measurement.end else load.seconds + 2
    extent = _extent(max(span, load.seconds), load, manifest)
    measurement.warnings += _drop_cpu_time(load, extent)
    for reading in list(measurement.readings):
        if reason := _broken(_limits(reading, extent)) or _missed_signals(reading, measurement, load):
            tag = str(reading.__struct_config__.tag)
            measurement.readings.remove(reading)
            measurement.not_measured[tag] = f"the reading was impossible: {reason}"
            measurement.warnings.append(Notice("impossible-reading", f"The {tag} reading is left out: {reason}."))


def folded_seconds(folded: bytes) -> float:
    """The total of a file of stacks, for a reading that did not record its own."""
    return sum(map(int, _WEIGHT.findall(folded))) / 1e9


def _extent(seconds: float, load: Load, manifest: Manifest) -> _Extent:
    limit = manifest.settings.get("max_connections", "")
    sessions = max((load.clients or 0) + (load.listeners or 0), int(limit) if limit.isdecimal() else 0)
    processes = sessions + _SPARE_PROCESSES
    hosts = [manifest.host, *(part.host for part in manifest.parts if part.host)]
    # A live server may run on CPUs that pgdrill may not use.
    cpus = max(host.cpus for host in hosts) if manifest.kind == "collect" else processes
    return _Extent(_MARGIN * seconds + _MARGIN_SECONDS, processes, cpus)


def _drop_cpu_time(load: Load, extent: _Extent) -> list[Notice]:
    """A restarted slice's CPU time includes connecting and draining, which its `seconds` do not."""
    most = (extent.seconds + _HEAD_START_SECONDS) * extent.cpus
    if reason := _broken([("its seconds of CPU time", load.cpu_seconds or 0, most)]):
        load.cpu_seconds = None
        return [Notice("impossible-reading", f"The server's CPU time is left out: {reason}.")]
    return []


def _broken(limits: Iterable[Limit]) -> str | None:
    for name, value, most in limits:
        if value > most:
            return f"{name} came to {value:.3g}, and can be {most:.3g} at most"
    return None


def _limits(reading: Reading, extent: _Extent) -> Iterator[Limit]:
    process_seconds, cpu_seconds = extent.seconds * extent.processes, extent.seconds * extent.cpus
    match reading:
        case schema.CpuProfile():
            yield "its seconds of CPU time", max(reading.sampled_seconds, reading.cpu_seconds or 0), 2 * cpu_seconds
        case schema.OffCpuProfile():
            yield "its seconds asleep", reading.asleep_seconds or 0, process_seconds
        case schema.CommitLock():
            yield from _durations("waits", reading.wait, extent, at_once=extent.processes)
            yield from _durations("holds", reading.hold, extent, at_once=1)
            yield from _durations("hand-offs", reading.handoff or Histogram([]), extent, at_once=1)
            if time := reading.time:
                accounted = max(time.window, time.held + time.handing_on + time.idle)
                yield "the seconds that it accounts for", accounted, extent.seconds
        case schema.RunQueue():
            yield from _durations("waits", reading.delay, extent, at_once=extent.processes)
        case schema.LWLocks():
            for use in reading.uses:
                yield f"its seconds in {use.name}", max(use.wait_ns, use.hold_ns) / 1e9, process_seconds
        case schema.FunctionCalls():
            for times in reading.times.values():
                yield from _durations("calls", times, extent, at_once=extent.processes * _DEEPEST_RECURSION)
        case schema.Journeys():
            longest = max(reading.slowest + reading.slow, default=0) / 1e6
            yield "the seconds of a stage", longest, extent.seconds + _HEAD_START_SECONDS
        case schema.Wakeups():
            yield "its wasted wake-ups", reading.wasted, reading.total
        case schema.WaitEvents():
            for sample in reading.samples:
                yield "the sessions that waited", sample.lock_waiters, extent.processes
                yield "the queue's use", sample.queue_usage or 0, _MARGIN
    yield "its count", _events(reading), cpu_seconds * _EVENTS_A_SECOND


def _durations(what: str, times: Histogram, extent: _Extent, at_once: int) -> Iterator[Limit]:
    longest = extent.seconds + _HEAD_START_SECONDS
    yield (
        f"the seconds of the longest of its {what}",
        max((low for low, _, _ in times.buckets), default=0) / 1e6,
        longest,
    )
    yield f"the seconds of all its {what}", (times.total_us or 0) / 1e6, longest * at_once


def _events(reading: Reading) -> int:
    match reading:
        case schema.Signals():
            return sum(signals.count for signals in [*reading.kills, *reading.delivered, *reading.coalesced])
        case schema.Syscalls():
            return sum(sum(calls.values()) for calls in reading.calls.values())
        case schema.ContextSwitches():
            return sum(reading.voluntary.values()) + sum(reading.forced.values())
        case schema.Wakeups():
            return reading.total
        case schema.LWLocks():
            return sum(use.acquires for use in reading.uses)
        case schema.FunctionCalls():
            return sum(reading.calls.values())
        case schema.Traffic():
            return sum(sent.count for sent in reading.sent) + sum(reading.commits.values())
        case schema.Deliveries():
            return sum(reading.by_channel.values())
    return 0


def _missed_signals(reading: Reading, capture: Capture, load: Load) -> str | None:
    """A notification reaches another session only by a signal. Both counts must be of this very window."""
    if not isinstance(reading, schema.Signals) or reading.kills:
        return None
    if load.delivery:
        sent = (load.notifications or 0) if load.delivery.expected else 0
    else:
        senders = {
            pid: count for t in capture.readings if isinstance(t, schema.Traffic) for pid, count in t.commits.items()
        }
        found = [deliveries.by_listener for deliveries in capture.readings if isinstance(deliveries, schema.Deliveries)]
        to_others = sum(count for counts in found for pid, count in counts.items() if pid not in senders)
        sent = min(to_others, sum(senders.values()))
    return "notifications were delivered, yet no signal was counted" if sent >= _SURELY_SIGNALLED else None
