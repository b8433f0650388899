"""Cut a watch's windows at a moment, which may lie within one of them."""

from collections.abc import Sequence

from msgspec.structs import replace

from pgdrill.instruments.host.readings import HostSamples
from pgdrill.instruments.sessions.activity import IDLE
from pgdrill.instruments.sessions.readings import Sessions
from pgdrill.instruments.waits.readings import WaitEvents, WaitSample
from pgdrill.runs.schema import Capture, Reading


def windows_since(windows: Sequence[Capture], moment: float) -> list[Capture]:
    """Return the windows without what they saw before the moment."""
    later = [window for window in windows if any(sample.at >= moment for sample in _samples(window))]
    return [_cut(window, moment) for window in later]


def _samples(window: Capture) -> list[WaitSample]:
    return [sample for reading in window.readings_of(WaitEvents) for sample in reading.samples]


def _cut(window: Capture, moment: float) -> Capture:
    samples = _samples(window)
    kept = [sample for sample in samples if sample.at >= moment]
    if len(kept) == len(samples):
        return window
    readings: list[Reading] = []
    for reading in window.readings:
        if isinstance(reading, WaitEvents):
            readings.append(WaitEvents(samples=kept))
        elif isinstance(reading, HostSamples):
            later = [sample for sample in reading.samples if sample.start + sample.seconds / 2 >= moment]
            readings.append(replace(reading, samples=later))
        elif isinstance(reading, Sessions):
            readings.append(_cut_sessions(reading, len(kept), _busy(kept) / max(1, _busy(samples))))
        else:
            readings.append(reading)
    load = window.load and replace(window.load, seconds=max(0, (window.end or moment) - moment))
    return replace(window, start=moment, load=load, readings=readings)


def _cut_sessions(reading: Sessions, samples: int, busy_share: float) -> Sessions:
    """These counts have no times. `busy_share` is the part of the sessions' work that the remaining samples saw."""
    sessions = [
        replace(record, events={event: min(count, samples) for event, count in record.events.items()})
        for record in reading.sessions
    ]
    statements = [
        replace(
            count,
            samples=round(busy_share * count.samples),
            running=round(busy_share * count.running),
            running_long=round(busy_share * count.running_long),
        )
        for count in reading.statements
    ]
    return replace(reading, looks=samples, sessions=sessions, statements=statements)


def _busy(samples: Sequence[WaitSample]) -> int:
    counts = (count for sample in samples for count in sample.events)
    return sum(count.sessions for count in counts if count.event != IDLE and not count.event.startswith("Activity/"))
