"""What a cell's sessions waited for."""

import statistics
from collections import Counter
from dataclasses import replace

from msgspec.structs import astuple

from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.instruments.result import Waits, WaitShare
from pgdrill.instruments.spread import spread
from pgdrill.runs.schema import (
    Capture,
    CommitLock,
    Load,
    LockTime,
    OffCpuProfile,
    Role,
    RunQueue,
    Signals,
    WaitEvents,
    WaitSample,
)


def waits(evidence: Evidence) -> Waits:
    lock_pass, timed = commit_lock_readings(evidence)
    locks = [lock for lock, _ in timed]
    times = [astuple(lock.time) for lock in locks if lock.time]
    result = Waits(
        lock_wait=spread([lock.wait for lock in locks]),
        lock_hold=spread([lock.hold for lock in locks]),
        lock_handoff=spread([lock.handoff for lock in locks if lock.handoff]),
        lock_time=LockTime(*map(sum, zip(*times, strict=True))) if times else None,
        lock_pass=lock_pass,
        lock_handoff_kills=quotient(
            (signals.commit_lock_handoffs, load.notifications)
            for signals, load in evidence.readings(Signals)
            if signals.handoffs_seen
        ),
        run_queue=spread([queue.delay for queue, _ in evidence.readings(RunQueue)]),
    )
    if samples := wait_samples(evidence):
        sessions: Counter[tuple[Role, str]] = Counter()
        for count in (count for sample in samples for count in sample.events):
            sessions[count.role, count.event] += count.sessions
        result.events = [
            WaitShare(role=role, event=event, sessions=count / len(samples))
            for (role, event), count in sessions.most_common()
        ]
        result.lock_waiters = statistics.fmean(sample.lock_waiters for sample in samples)
    return result


def commit_lock_readings(evidence: Evidence) -> tuple[str, list[tuple[CommitLock, Load]]]:
    """With their key in `Result.passes`. Older runs timed it beside other probes, whose cost is then in the times."""
    alone = replace(evidence, captures=list(filter(times_the_lock_alone, evidence.captures)))
    found = alone.readings(CommitLock)
    return ("commit-lock", found) if found else ("waits", evidence.readings(CommitLock))


def times_the_lock_alone(capture: Capture) -> bool:
    kinds = set(map(type, capture.readings))
    return CommitLock in kinds and kinds.isdisjoint({OffCpuProfile, RunQueue})


def wait_samples(evidence: Evidence) -> list[WaitSample]:
    """The looks that fell under load. In a scenario, that is when all of its clients were connected."""
    if evidence.live:
        return evidence.live.samples
    samples = []
    for events, load in evidence.readings(WaitEvents):
        full = [sample for sample in events.samples if _notifiers(sample) >= (load.clients or 0)]
        samples += full or events.samples
    return samples


def _notifiers(sample: WaitSample) -> int:
    return sum(count.sessions for count in sample.events if count.role == "notifier")
