"""A live server over time: its waits, the commit lock, the queue, and its sessions."""

import bisect
import itertools
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pgdrill.instruments.sessions.readings import Sessions, StuckSession, StuckSessions
from pgdrill.instruments.waits.readings import WaitSample
from pgdrill.live.activity.pileups import Pileup, find_pileups
from pgdrill.live.activity.rates import Rates, rates, xid_rate
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.activity.traffic import Application, applications
from pgdrill.runs.names import iso
from pgdrill.runs.schema import Capture

_PERIODS = 10
_MOST_PILEUPS = 5  # that get a period of their own
_FEWEST_FOR_A_TREND = 6
_STALL_SECONDS = 5


@dataclass(frozen=True)
class Period:
    start: float
    """Seconds since the first look."""
    sessions: dict[str, float]
    """On average, by wait event."""
    lock_waiters: float
    time: str
    """Of its start, in ISO 8601."""
    peak_waiters: int
    commits_per_second: float | None


@dataclass(frozen=True)
class Timeline:
    """Pairs of a Unix time and a value."""

    lock_waiters: list[tuple[float, float]]
    other_waiters: list[tuple[float, float]]
    """For any other lock."""
    queue_usage: list[tuple[float, float]]
    notifies_per_second: list[tuple[float, float]]
    """At both edges of each window."""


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
    application: str = ""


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
    start: float | None
    end: float | None
    """Unix times of the first look and the last."""
    pileups: list[Pileup]
    rates: Rates
    applications: list[Application]
    timeline: Timeline
    all_listeners_known: bool


def server_view(
    captures: Sequence[Capture],
    samples: Sequence[WaitSample],
    sessions: dict[int, SessionHistory],
    stuck: list[StuckSession],
) -> Live:
    session_readings = [reading for capture in captures for reading in capture.readings_of(Sessions)]
    pileups = find_pileups(samples)
    timeline = _timeline(captures, samples)
    return Live(
        looks=max(
            len(samples), sum(tracker.looks for tracker in session_readings)
        ),  # one may be under way as a window ends
        periods=_periods(samples, pileups),
        events=[event for event, _ in _sessions(samples).most_common()],
        holders=_holders(samples, sessions),
        queue=_queue(timeline.queue_usage),
        stuck=stuck,
        start=samples[0].at if samples else None,
        end=samples[-1].at if samples else None,
        pileups=pileups,
        rates=rates(captures, samples),
        applications=applications(captures, sessions, sum(tracker.looks for tracker in session_readings)),
        timeline=timeline,
        all_listeners_known=bool(session_readings) and all(tracker.all_listeners_known for tracker in session_readings),
    )


def _timeline(captures: Sequence[Capture], samples: Sequence[WaitSample]) -> Timeline:
    def locked(sample: WaitSample) -> int:
        return sum(count.sessions for count in sample.events if count.event.startswith("Lock/"))

    return Timeline(
        lock_waiters=[(one.at, one.lock_waiters) for one in samples],
        other_waiters=[(one.at, max(0, locked(one) - _object_waiters(one))) for one in samples],
        queue_usage=[(one.at, one.queue_usage) for one in samples if one.queue_usage is not None],
        notifies_per_second=[
            (edge, one.load.notifications / one.load.seconds)
            for one in captures
            if one.load and one.load.notifications is not None and one.load.seconds and one.start and one.end
            for edge in (one.start, one.end)
        ],
    )


def _object_waiters(sample: WaitSample) -> int:
    """pg_locks is read a moment after the events, so its count of the same queue can differ."""
    return sum(count.sessions for count in sample.events if count.event == "Lock/object" and sample.lock_waiters)


def _sessions(samples: Sequence[WaitSample]) -> Counter[str]:
    """Background processes that wait for work are left out."""
    total: Counter[str] = Counter()
    for count in (count for sample in samples for count in sample.events):
        if not count.event.startswith("Activity/"):
            total[count.event] += count.sessions
    return total


def _periods(samples: Sequence[WaitSample], pileups: Sequence[Pileup]) -> list[Period]:
    """Equal ones, cut at the edges of the worst short pile-ups so that none is averaged away."""
    if not samples:
        return []
    first, length = samples[0].at, (samples[-1].at - samples[0].at) / _PERIODS
    short = [one for one in pileups if one.end - one.start < _PERIODS * length / 2]
    worst = sorted(short, key=lambda one: -one.waited_seconds)[:_MOST_PILEUPS]
    cuts = [first + length * number for number in range(1, _PERIODS)]
    cuts = [cut for cut in cuts if not any(one.start <= cut <= one.end for one in worst)]
    cuts = sorted([*cuts, *(edge for one in worst for edge in (one.start, one.end + 1e-6))])
    periods, before = [], samples[:0]
    for _, grouped in itertools.groupby(samples, lambda sample: bisect.bisect_right(cuts, sample.at)):
        group = list(grouped)
        periods.append(
            Period(
                start=group[0].at - first,
                sessions={event: count / len(group) for event, count in _sessions(group).items()},
                lock_waiters=statistics.fmean(sample.lock_waiters for sample in group),
                time=iso(group[0].at),
                peak_waiters=max(sample.lock_waiters for sample in group),
                commits_per_second=xid_rate([*before, *group]),
            )
        )
        before = group[-1:]
    return periods


def _holders(samples: Sequence[WaitSample], sessions: dict[int, SessionHistory]) -> list[Holder]:
    held: dict[int, list[WaitSample]] = {}
    for sample in samples:
        if sample.lock_holder is not None and sample.lock_waiters:
            held.setdefault(sample.lock_holder, []).append(sample)
    holders = [
        Holder(
            pid=pid,
            looks=len(looks),
            share=len(looks) / len(samples),
            event=statistics.mode(look.lock_holder_event or "unknown" for look in looks),
            waiters=statistics.fmean(look.lock_waiters for look in looks),
            application=sessions[pid].who.application if pid in sessions else "",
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


def stuck_at_end(captures: Sequence[Capture], samples: Sequence[WaitSample]) -> list[StuckSession]:
    windows = [reading for capture in captures for reading in capture.readings_of(StuckSessions)]
    span = samples[-1].at - samples[0].at if samples else 0
    if not windows:
        return []
    throughout = set.intersection(*({session.pid for session in window.sessions} for window in windows))
    least = (
        min(_STALL_SECONDS, 0.8 * span) if span >= 1 else _STALL_SECONDS
    )  # the first window may be too short to tell
    lasting = [s for s in windows[-1].sessions if s.seconds >= least or s.pid in throughout]
    return sorted(lasting, key=lambda session: (not session.listening, -session.seconds))
