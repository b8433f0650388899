"""What a cell's sessions waited for."""

import statistics
from collections import Counter
from dataclasses import replace

from msgspec import Struct
from msgspec.structs import astuple

from pgdrill.instruments.cpu.readings import OffCpuProfile
from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.instruments.result import ResultPart
from pgdrill.instruments.signals.readings import Signals
from pgdrill.instruments.spread import Spread, spread
from pgdrill.instruments.waits.readings import CommitLock, LockTime, RunQueue, WaitEvents, WaitSample
from pgdrill.runs.schema import Capture, Load, Role


class WaitShare(Struct, kw_only=True):
    role: Role
    event: str
    sessions: float  # on average


class Waits(Struct, kw_only=True):
    events: list[WaitShare] | None = None
    lock_waiters: float | None = None  # sessions waiting for the commit lock, on average
    lock_wait: Spread | None = None
    lock_hold: Spread | None = None
    run_queue: Spread | None = None
    lock_handoff: Spread | None = None
    lock_time: LockTime | None = None
    lock_handoff_kills: float | None = None  # per NOTIFY, to hand on the commit lock and no other
    lock_pass: str = "waits"  # the key in `Result.passes` of the window that timed the commit lock


def _waits(evidence: Evidence) -> Waits:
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


WAITS = ResultPart("waits", _waits)


def commit_lock_readings(evidence: Evidence) -> tuple[str, list[tuple[CommitLock, Load]]]:
    """With their key in `Result.passes`. Older runs timed it beside other probes, whose cost is then in the times."""
    alone = replace(evidence, captures=list(filter(times_the_lock_alone, evidence.captures)))
    found = alone.readings(CommitLock)
    return ("commit-lock", found) if found else ("waits", evidence.readings(CommitLock))


def times_the_lock_alone(capture: Capture) -> bool:
    kinds = set(map(type, capture.readings))
    return CommitLock in kinds and kinds.isdisjoint({OffCpuProfile, RunQueue})


def wait_samples(evidence: Evidence) -> list[WaitSample]:
    """Return the samples in order of time. Those from before a scenario's clients had all connected are left out."""
    samples = []
    for capture in evidence.captures:
        for events in capture.readings_of(WaitEvents):
            under_load = [
                sample for sample in events.samples if _notifiers(sample) >= evidence.expected_clients(capture)
            ]
            samples += under_load or events.samples
    return sorted(samples, key=lambda sample: sample.at)


def _notifiers(sample: WaitSample) -> int:
    return sum(count.sessions for count in sample.events if count.role == "notifier")
