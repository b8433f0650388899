"""What a cell's sessions waited for."""

import statistics
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from pgdrill.instruments.cpu.readings import OffCpuProfile
from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.instruments.result import ResultPart
from pgdrill.instruments.signals.readings import Signals
from pgdrill.instruments.spread import Spread, spread
from pgdrill.instruments.waits.commit_lock import other_waits
from pgdrill.instruments.waits.readings import CommitLock, LockTime, RunQueue, WaitCount, WaitEvents, WaitSample
from pgdrill.runs.schema import Capture, Load, Role


class WaitShare(Struct):
    role: Role
    event: str
    sessions: float  # on average


class Waits(Struct, kw_only=True):
    events: list[WaitShare] | None = None  # as pg_stat_activity shows them
    other_events: list[WaitShare] | None = None  # the same without `lock_waiters`
    lock_waiters: float | None = None  # sessions waiting for the commit lock, on average
    lock_wait: Spread | None = None
    lock_hold: Spread | None = None
    run_queue: Spread | None = None
    lock_handoff: Spread | None = None
    lock_time: LockTime | None = None
    lock_handoff_kills: float | None = None  # per NOTIFY, to hand on the commit lock and no other
    lock_pass: str = "waits"  # the key in `Result.passes` of the window that timed the commit lock
    missed_pileups: bool = False  # whether sessions of a live server queued for it, but not while it was timed

    def sessions_in(self, event_type: str) -> float:
        """Return the mean number of sessions in wait events of a type, such as LWLock."""
        return sum(share.sessions for share in self.events or [] if share.event.startswith(f"{event_type}/"))


def _waits(evidence: Evidence) -> Waits:
    lock_pass, timed = commit_lock_readings(evidence)
    locks = [lock for lock, _ in timed]
    times = [astuple(lock.time) for lock in locks if lock.time]
    signals = [(reading, load) for reading, load in evidence.readings(Signals) if reading.handoffs_seen]
    samples = wait_samples(evidence)
    return Waits(
        events=_mean_sessions([sample.events for sample in samples]) if samples else None,
        other_events=_mean_sessions([other_waits(sample) for sample in samples]) if samples else None,
        lock_waiters=statistics.fmean(sample.lock_waiters for sample in samples) if samples else None,
        lock_wait=spread([lock.wait for lock in locks]),
        lock_hold=spread([lock.hold for lock in locks]),
        run_queue=spread([queue.delay for queue, _ in evidence.readings(RunQueue)]),
        lock_handoff=spread([lock.handoff for lock in locks if lock.handoff]),
        lock_time=LockTime(*map(sum, zip(*times, strict=True))) if times else None,
        lock_handoff_kills=quotient((reading.commit_lock_handoffs, load.notifications) for reading, load in signals),
        lock_pass=lock_pass,
    )


def _mean_sessions(samples: list[list[WaitCount]]) -> list[WaitShare]:
    sums = Counter[tuple[Role, str]]()
    for count in (count for sample in samples for count in sample):
        sums[count.role, count.event] += count.sessions
    return [WaitShare(role, event, sessions / len(samples)) for (role, event), sessions in sums.most_common()]


WAITS = ResultPart("waits", _waits)


def commit_lock_readings(evidence: Evidence) -> tuple[str, list[tuple[CommitLock, Load]]]:
    """Return the key in `Result.passes`, and the readings. In older runs, other probes' cost is in the times."""
    alone = replace(evidence, captures=list(filter(times_the_lock_alone, evidence.captures)))
    readings = alone.readings(CommitLock)
    return ("commit-lock", readings) if readings else ("waits", evidence.readings(CommitLock))


class LockFigures(NamedTuple):
    hold_us: float | None
    flush_us: float | None  # None unless most holders flushed
    flushes_each: float | None  # 0 unless most holders flushed


def busy_notifiers(evidence: Evidence) -> float | None:
    """Return the mean number of notifiers that ran or waited for the server. It is their rate times their latency."""
    samples = wait_samples(evidence)
    counts = (count for sample in samples for count in sample.events if count.role == "notifier")
    busy = sum(count.sessions for count in counts if not count.event.startswith(("Client/", "idle")))
    return busy / len(samples) if samples else None


def queue_share(evidence: Evidence) -> float | None:
    """Return the share of the samples in which a session waited for the commit lock."""
    samples = wait_samples(evidence)
    return statistics.fmean(sample.lock_waiters > 0 for sample in samples) if samples else None


def lock_figures(evidence: Evidence) -> LockFigures:
    """Sum the commit lock up, in the same way for a live server as for its twin."""
    locks = [lock for lock, _ in commit_lock_readings(evidence)[1]]
    delays, holds = [lock.delays for lock in locks if lock.delays], spread([lock.hold for lock in locks])
    if not (holds and holds.count and delays):
        return LockFigures(None, None, None)
    flushes_each = sum(delay.flushes for delay in delays) / holds.count
    if flushes_each < 0.5:
        return LockFigures(holds.mean_us, None, 0)
    flush_us = quotient((1e6 * delay.flushing, delay.flushes) for delay in delays)
    return LockFigures(holds.mean_us, flush_us, flushes_each)


NO_HOLDER = "no session took the commit lock while it was traced"


def nobody_held_the_lock(evidence: Evidence) -> bool:
    """Tell whether the commit lock was timed, and never taken."""
    locks = [lock for lock, _ in evidence.readings(CommitLock)]
    return bool(locks) and not any(lock.hold.buckets or (lock.time and lock.time.held) for lock in locks)


def times_the_lock_alone(capture: Capture) -> bool:
    kinds = set(map(type, capture.readings))
    return CommitLock in kinds and kinds.isdisjoint({OffCpuProfile, RunQueue})


def wait_samples(evidence: Evidence) -> list[WaitSample]:
    """Return the samples in order of time. Those from before a scenario's clients had all connected are left out."""
    samples = []
    for capture in evidence.captures:
        for events in capture.readings_of(WaitEvents):
            clients = evidence.expected_clients(capture)
            samples += [sample for sample in events.samples if _notifiers(sample) >= clients] or events.samples
    return sorted(samples, key=lambda sample: sample.at)


def _notifiers(sample: WaitSample) -> int:
    return sum(count.sessions for count in sample.events if count.role == "notifier")
