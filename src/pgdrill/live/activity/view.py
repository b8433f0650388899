"""A live server over time: its waits, the commit lock and the queue. The fields are the keys of `live` in the JSON."""

import bisect
import itertools
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pgdrill.instruments.host.totals import HostLoad, host_load, host_samples
from pgdrill.instruments.sessions.readings import Sessions, StuckSession
from pgdrill.instruments.waits.commit_lock import other_waits
from pgdrill.instruments.waits.readings import WaitCount, WaitSample
from pgdrill.live.activity.queue import Queue, find_queue
from pgdrill.live.activity.sessions import Histories, stuck_at_end
from pgdrill.live.activity.timeline import Timeline, find_timeline
from pgdrill.live.activity.traffic import Application, Rates, applications, rates, xid_rate
from pgdrill.live.activity.workload import Statement, Workload, statements, workload
from pgdrill.runs.names import iso
from pgdrill.runs.schema import Capture

_MIN_PILEUP_WAITERS = 2
_MAX_PILEUP_GAP_SECONDS = 1
_HARMFUL_WAIT_SECONDS = 8  # by all sessions together; one slow flush under a few writers stays below this
_PERIODS = 10
_MAX_PILEUP_PERIODS = 5


@dataclass(frozen=True)
class Pileup:
    """A stretch of time in which sessions queued for the commit lock."""

    start: float  # Unix time, like `end` and `peak_at`
    end: float
    waiters: float  # on average
    peak: int
    peak_at: float
    waited_seconds: float


@dataclass(frozen=True)
class Period:
    start: float  # seconds since the first sample
    sessions: dict[str, float]  # the mean number, by wait event
    lock_waiters: float
    time: str  # of its start, in ISO 8601
    peak_waiters: int
    commits_per_second: float | None
    other_sessions: dict[str, float]  # like `sessions`, without those that wait for the commit lock


@dataclass(frozen=True)
class Holder:
    pid: int
    looks: int  # samples in which it held the commit lock while others waited
    share: float  # of all samples
    event: str  # its commonest wait event in those samples
    waiters: float  # the mean of those samples
    application: str


@dataclass(frozen=True)
class LongLockWaits:
    """The waits for a lock on an object that outlasted deadlock_timeout. PostgreSQL counts them from 19 on."""

    min_seconds: float
    earlier: int  # before the first sample
    earlier_since: str | None  # ISO 8601
    earlier_seconds: float  # that they took together
    during: int  # up to the last sample; a session reports its waits up to a second after its transaction
    during_seconds: float


@dataclass(frozen=True)
class ServerActivity:
    looks: int  # the number of samples
    periods: list[Period]
    events: list[str]  # the commonest first
    other_events: list[str]  # the same, without the waits for the commit lock
    holders: list[Holder]
    queue: Queue | None
    stuck: list[StuckSession]
    start: float | None  # the Unix time of the first sample
    end: float | None
    pileups: list[Pileup]
    rates: Rates
    applications: list[Application]
    timeline: Timeline
    all_listeners_known: bool
    long_lock_waits: LongLockWaits | None
    host: HostLoad | None
    workload: Workload | None
    statements: list[Statement]


def server_activity(captures: Sequence[Capture], samples: Sequence[WaitSample], sessions: Histories) -> ServerActivity:
    readings = [reading for capture in captures for reading in capture.readings_of(Sessions)]
    session_samples = sum(reading.looks for reading in readings)
    pileups, timeline = _pileups(samples), find_timeline(captures, samples)
    return ServerActivity(
        looks=max(len(samples), session_samples),  # they differ if a sample is under way as a window ends
        periods=_periods(samples, pileups) if samples else [],
        events=list(_mean_sessions([sample.events for sample in samples])),
        other_events=list(_mean_sessions([other_waits(sample) for sample in samples])),
        holders=_holders(samples, sessions),
        queue=find_queue(timeline.queue_usage, is_held=_holds_queue(sessions)) if timeline.queue_usage else None,
        stuck=stuck_at_end(captures, samples),
        start=samples[0].at if samples else None,
        end=samples[-1].at if samples else None,
        pileups=pileups,
        rates=rates(captures, samples),
        applications=applications(captures, sessions, samples, session_samples) if session_samples else [],
        timeline=timeline,
        all_listeners_known=bool(readings) and all(reading.all_listeners_known for reading in readings),
        long_lock_waits=_long_lock_waits(samples),
        host=host_load(host_samples(captures)),
        workload=workload(samples),
        statements=statements(captures),
    )


def _long_lock_waits(samples: Sequence[WaitSample]) -> LongLockWaits | None:
    counts = [sample.long_waits for sample in samples if sample.long_waits]
    if not counts:
        return None
    during, seconds, first = 0, 0.0, counts[0]
    for before, after in itertools.pairwise(counts):
        was_reset = after.since != before.since
        during += after.count - (0 if was_reset else before.count)
        seconds += after.seconds - (0 if was_reset else before.seconds)
    since = iso(first.since) if first.since else None
    return LongLockWaits(first.min_seconds, first.count, since, first.seconds, during, seconds)


def _mean_sessions(samples: Sequence[Sequence[WaitCount]]) -> dict[str, float]:
    """Return the mean number of sessions in each wait event, the commonest first."""
    total: Counter[str] = Counter()
    for counts in samples:
        for wait in counts:
            if not wait.event.startswith("Activity/"):  # a background process that waits for work
                total[wait.event] += wait.sessions
    return {event: sessions / len(samples) for event, sessions in total.most_common()}


def _pileups(samples: Sequence[WaitSample]) -> list[Pileup]:
    """Return the pile-ups that did harm. If the average sample has a queue, they all did."""
    gaps = [after.at - before.at for before, after in itertools.pairwise(samples)]
    interval = statistics.median(gaps) if gaps else 0
    queued = [index for index, sample in enumerate(samples) if sample.lock_waiters >= _MIN_PILEUP_WAITERS]
    stretches = [[index] for index in queued[:1]]
    for previous, index in itertools.pairwise(queued):
        if index > previous + 1 and samples[index].at - samples[previous].at > _MAX_PILEUP_GAP_SECONDS:
            stretches.append([])
        stretches[-1].append(index)
    pileups = [_pileup(samples[stretch[0] : stretch[-1] + 1], interval) for stretch in stretches]
    if len(queued) > 1 and statistics.fmean(sample.lock_waiters for sample in samples) >= _MIN_PILEUP_WAITERS:
        return pileups
    lasting = [pileup for pileup in pileups if pileup.end > pileup.start and pileup.waiters >= _MIN_PILEUP_WAITERS]
    return [pileup for pileup in lasting if pileup.waited_seconds >= _HARMFUL_WAIT_SECONDS]


def _pileup(samples: Sequence[WaitSample], interval: float) -> Pileup:
    start, end = samples[0].at, samples[-1].at
    waiters = statistics.fmean(sample.lock_waiters for sample in samples)
    worst = max(samples, key=lambda sample: sample.lock_waiters)
    return Pileup(start, end, waiters, worst.lock_waiters, worst.at, waiters * (end - start + interval))


def _periods(samples: Sequence[WaitSample], pileups: Sequence[Pileup]) -> list[Period]:
    """Divide the run into equal periods. The worst short pile-ups get their own, so that they are not averaged away."""
    first, length = samples[0].at, (samples[-1].at - samples[0].at) / _PERIODS
    short = [pileup for pileup in pileups if pileup.end - pileup.start < _PERIODS * length / 2]
    worst = sorted(short, key=lambda pileup: -pileup.waited_seconds)[:_MAX_PILEUP_PERIODS]
    cuts = [first + length * number for number in range(1, _PERIODS)]
    cuts = [cut for cut in cuts if not any(pileup.start <= cut <= pileup.end for pileup in worst)]
    cuts = sorted([*cuts, *(edge for pileup in worst for edge in (pileup.start, pileup.end + 1e-6))])
    groups = [list(group) for _, group in itertools.groupby(samples, lambda sample: bisect.bisect(cuts, sample.at))]
    return [
        Period(
            start=group[0].at - first,
            sessions=_mean_sessions([sample.events for sample in group]),
            lock_waiters=statistics.fmean(sample.lock_waiters for sample in group),
            time=iso(group[0].at),
            peak_waiters=max(sample.lock_waiters for sample in group),
            commits_per_second=xid_rate(previous[-1:] + group),
            other_sessions=_mean_sessions([other_waits(sample) for sample in group]),
        )
        for previous, group in itertools.pairwise([[], *groups])
    ]


def _holders(samples: Sequence[WaitSample], sessions: Histories) -> list[Holder]:
    by_pid: dict[int, list[WaitSample]] = {}
    for sample in samples:
        if sample.lock_holder is not None and sample.lock_waiters:
            by_pid.setdefault(sample.lock_holder, []).append(sample)
    holders = []
    for pid, held in by_pid.items():
        event = statistics.mode(sample.lock_holder_event or "unknown" for sample in held)
        waiters = statistics.fmean(sample.lock_waiters for sample in held)
        application = (sessions[pid].who.application or sessions[pid].who.program) if pid in sessions else ""
        holders.append(Holder(pid, len(held), len(held) / len(samples), event, waiters, application))
    return sorted(holders, key=lambda holder: (-holder.looks, holder.pid))


def _holds_queue(sessions: Histories) -> bool:
    """Tell whether a session that cannot read the queue is known to listen."""
    return any(session.stuck and session.listening for session in sessions.values())
