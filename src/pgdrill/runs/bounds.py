"""Leave out the readings that physics rules out. They are artefacts of their tools.

Each reading states its own limits. They are checked when it is taken, and again when a stored one is read.
"""

from collections.abc import Iterable, Iterator

from pgdrill.runs.schema import Block, Extent, Histogram, Limit, Load, Manifest, Measurement, Notice

MARGIN, _MARGIN_SECONDS = 1.1, 0.5  # A window's edges are not timed by the tool that measures within it.
HEAD_START_SECONDS = 120  # A wait that ends in a window may have begun at any time since the probe was attached.
_MAX_EVENT_RATE = 2e7  # a second, on each CPU. No system call takes under 50 ns.
_SPARE_PROCESSES = 300  # The server's own, and a scenario's other sessions.


def drop_impossible(measurement: Measurement, manifest: Manifest) -> None:
    """Remove the readings and CPU times that break their limits, and record why they are missing."""
    if isinstance(measurement, Block):
        for side in measurement.sides:
            for turn in side.slices:
                side.warnings += _drop_cpu_time(turn, _extent(turn.seconds, turn, manifest))
        return
    if not (load := measurement.load):
        return
    span = measurement.end - measurement.start if measurement.start and measurement.end else load.seconds + 2
    extent = _extent(max(span, load.seconds), load, manifest)
    measurement.warnings += _drop_cpu_time(load, extent)
    for reading in list(measurement.readings):
        count_limit = ("its count", reading.event_count(), extent.seconds * extent.cpus * _MAX_EVENT_RATE)
        if reason := _broken_limit([*reading.limits(extent), count_limit]) or reading.contradiction(measurement):
            tag = reading.tag()
            measurement.readings.remove(reading)
            measurement.not_measured[tag] = f"the reading was impossible: {reason}"
            measurement.warnings.append(Notice("impossible-reading", f"The {tag} reading is left out: {reason}."))


def duration_limits(what: str, times: Histogram, extent: Extent, at_once: int) -> Iterator[Limit]:
    """Yield the limits on a histogram of durations, of which at most `at_once` can overlap."""
    max_seconds = extent.seconds + HEAD_START_SECONDS
    longest = max((low for low, _, _ in times.buckets), default=0) / 1e6
    yield f"the seconds of the longest of its {what}", longest, max_seconds
    yield f"the seconds of all its {what}", (times.total_us or 0) / 1e6, max_seconds * at_once


def _extent(seconds: float, load: Load, manifest: Manifest) -> Extent:
    limit = manifest.settings.get("max_connections", "")
    sessions = max((load.clients or 0) + (load.listeners or 0), int(limit) if limit.isdecimal() else 0)
    processes = sessions + _SPARE_PROCESSES
    hosts = [manifest.host, *(part.host for part in manifest.parts if part.host)]
    # A live server may run on CPUs that pgdrill may not use.
    cpus = max(host.cpus for host in hosts) if manifest.kind == "collect" else processes
    return Extent(MARGIN * seconds + _MARGIN_SECONDS, processes, cpus)


def _drop_cpu_time(load: Load, extent: Extent) -> list[Notice]:
    """A restarted slice's CPU time includes connecting and draining, which its `seconds` do not."""
    max_seconds = (extent.seconds + HEAD_START_SECONDS) * extent.cpus
    if reason := _broken_limit([("its seconds of CPU time", load.cpu_seconds or 0, max_seconds)]):
        load.cpu_seconds = None
        return [Notice("impossible-reading", f"The server's CPU time is left out: {reason}.")]
    return []


def _broken_limit(limits: Iterable[Limit]) -> str | None:
    for name, value, maximum in limits:
        if value > maximum:
            return f"{name} came to {value:.3g}, and can be {maximum:.3g} at most"
    return None
