"""What a cell's sessions waited for."""

import statistics
from collections import Counter

from pgdrill.analysis.evidence import Evidence
from pgdrill.analysis.results import Waits, WaitShare
from pgdrill.analysis.spreads import spread
from pgdrill.runs.schema import CommitLock, Role, RunQueue, WaitEvents, WaitSample


def waits(evidence: Evidence) -> Waits:
    locks = [lock for lock, _ in evidence.readings(CommitLock)]
    result = Waits(
        lock_wait=spread([lock.wait for lock in locks]),
        lock_hold=spread([lock.hold for lock in locks]),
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


def wait_samples(evidence: Evidence) -> list[WaitSample]:
    """The looks that fell under load. In a scenario, that is when all of its clients were connected."""
    samples = []
    for events, load in evidence.readings(WaitEvents):
        full = [sample for sample in events.samples if _notifiers(sample) >= (load.clients or 0)]
        samples += full or events.samples
    return samples


def _notifiers(sample: WaitSample) -> int:
    return sum(count.sessions for count in sample.events if count.role == "notifier")
