"""What SQL showed of a live server over time: its waits, the commit lock, the queue and stuck sessions."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, StuckSession, StuckSessions, WaitEvents, WaitSample

_PERIODS = 10
_FEWEST_FOR_A_TREND = 6
_STALL_SECONDS = 5


@dataclass(frozen=True)
class Period:
    start: float
    """Seconds since the first look."""
    sessions: dict[str, float]
    """On average, by wait event."""
    lock_waiters: float


@dataclass(frozen=True)
class Holder:
    pid: int
    looks: int
    share: float
    """Of all looks."""
    event: str
    """What it was most often doing."""
    waiters: float
    """On average, while it held the lock."""


@dataclass(frozen=True)
class Queue:
    first: float
    last: float
    peak: float
    seconds: float
    growth: float | None
    """As a fraction of the queue, a second. None unless it clearly rose."""
    held_back: bool
    """It never emptied nor shrank in the later half of the run, so some listener is not reading."""

    @property
    def seconds_to_full(self) -> float | None:
        return (1 - self.last) / self.growth if self.growth else None


@dataclass(frozen=True)
class Live:
    looks: int
    periods: list[Period]
    events: list[str]
    """The commonest first."""
    holders: list[Holder]
    queue: Queue | None
    stuck: list[StuckSession]
    """Those that were still stuck at the end, and had been for long. Known listeners come first."""


def live_view(run: Run) -> Live | None:
    """None for a `collect` run, whose windows are of different servers."""
    if run.manifest.kind != "attach":
        return None
    readings = [r for item in run.measurements.values() if isinstance(item, Capture) for r in item.readings]
    samples = sorted((s for r in readings if isinstance(r, WaitEvents) for s in r.samples), key=lambda s: s.at)
    return Live(
        looks=len(samples),
        periods=_periods(samples),
        events=[event for event, _ in _sessions(samples).most_common()],
        holders=_holders(samples),
        queue=_queue([(sample.at, sample.queue_usage) for sample in samples if sample.queue_usage is not None]),
        stuck=_stuck([reading for reading in readings if isinstance(reading, StuckSessions)]),
    )


def _sessions(samples: Sequence[WaitSample]) -> Counter[str]:
    """Background processes that wait for work are left out."""
    total: Counter[str] = Counter()
    for count in (count for sample in samples for count in sample.events):
        if not count.event.startswith("Activity/"):
            total[count.event] += count.sessions
    return total


def _periods(samples: Sequence[WaitSample]) -> list[Period]:
    groups: dict[int, list[WaitSample]] = {}
    for sample in samples:
        fraction = (sample.at - samples[0].at) / (samples[-1].at - samples[0].at or 1)
        groups.setdefault(min(int(fraction * _PERIODS), _PERIODS - 1), []).append(sample)
    return [
        Period(
            start=group[0].at - samples[0].at,
            sessions={event: count / len(group) for event, count in _sessions(group).items()},
            lock_waiters=statistics.fmean(sample.lock_waiters for sample in group),
        )
        for group in groups.values()
    ]


def _holders(samples: Sequence[WaitSample]) -> list[Holder]:
    held: dict[int, list[WaitSample]] = {}
    for sample in samples:
        if sample.lock_holder is not None:
            held.setdefault(sample.lock_holder, []).append(sample)
    holders = [
        Holder(
            pid=pid,
            looks=len(looks),
            share=len(looks) / len(samples),
            event=statistics.mode(look.lock_holder_event or "unknown" for look in looks),
            waiters=statistics.fmean(look.lock_waiters for look in looks),
        )
        for pid, looks in held.items()
    ]
    return sorted(holders, key=lambda holder: (-holder.looks, holder.pid))


def _queue(points: Sequence[tuple[float, float]]) -> Queue | None:
    """A healthy queue flickers between none and a few pages, so a slope alone would often be noise."""
    if not points:
        return None
    usage = [value for _, value in points]
    seconds = points[-1][0] - points[0][0]
    third, later = len(usage) // 3, usage[len(usage) // 2 :]
    enough = len(usage) >= _FEWEST_FOR_A_TREND and seconds > 0
    rose = enough and min(usage[-third:]) > max(usage[:third]) and usage[-1] > statistics.median(usage)
    return Queue(
        first=usage[0],
        last=usage[-1],
        peak=max(usage),
        seconds=seconds,
        growth=(usage[-1] - usage[0]) / seconds if rose else None,
        held_back=enough and later[0] > 0 and later == sorted(later),
    )


def _stuck(windows: Sequence[StuckSessions]) -> list[StuckSession]:
    if not windows:
        return []
    throughout = set.intersection(*({session.pid for session in window.sessions} for window in windows))
    lasting = [s for s in windows[-1].sessions if s.seconds >= _STALL_SECONDS or s.pid in throughout]
    return sorted(lasting, key=lambda session: (not session.listening, -session.seconds))
