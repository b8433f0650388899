"""The findings about the commit lock, as far as they are the same for a benchmark and a live server."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding, Result
from pgdrill.instruments.waits.readings import WaitSample
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.postgres.versions import is_wal_flush
from pgdrill.runs.names import clock
from pgdrill.tables import number

COMMIT_LOCK_PROBLEM = "Commits that notify take turns on the commit lock"
BATCH_ADVICE = (
    "More sessions only lengthen the queue. Send many notifications in one transaction, or from a few sessions."
)
STANDBY_ADVICE = "Notify in a transaction of its own after the write, which does not wait for the standby."
NOTIFY_APART_ADVICE = (
    "Notify in a transaction of its own after the write, so that the writes share their flushes. Listeners should then "
    "also poll now and then, since a client can fail between the two."
)
ASYNC_COMMIT_ADVICE = (
    "As a last resort, set synchronous_commit = off for these sessions. A crash then loses commits that clients and "
    "listeners were already told of: those of the last 0.6 s, with the default wal_writer_delay."
)
_MIN_SAMPLES = 3
_MIN_FLUSHING_SHARE = 0.25
_HUNG_SECONDS = 1


def timed_lock_facts(result: Result, slowing: str = "") -> list[str]:
    """Describe the lock's wait and hold, if they were timed. `slowing` is a clause on what the tracing cost."""
    wait, hold = result.part(WAITS).lock_wait, result.part(WAITS).lock_hold
    if not (wait and wait.mean_us and hold and hold.mean_us):
        return []
    waited, held = number(wait.mean_us), number(hold.mean_us)
    return [f"under tracing{slowing}, a commit waited {waited} us to hold it for {held} us"]


def sampled_flushes(samples: Sequence[WaitSample]) -> str | None:
    """Return a sentence on how often the lock's holder was found flushing, if that was often."""
    contended = [sample for sample in samples if sample.lock_waiters]
    flushing = sum(map(_is_flushing, contended))
    if flushing < max(_MIN_SAMPLES, _MIN_FLUSHING_SHARE * len(contended)):
        return None
    return (
        f"In {flushing} of {len(contended)} samples of a queue for the commit lock, a notifier was waiting for "
        "its WAL to be flushed."
    )


def fsync_under_lock(evidence: str, *, is_cause: bool) -> Finding:
    """A holder that waits for a CPU after its flush still shows that wait event, so samples do not prove the cause."""
    problem = f"{evidence} The lock is held meanwhile, so commits that notify cannot share a flush."
    fix = f"{NOTIFY_APART_ADVICE} {ASYNC_COMMIT_ADVICE}" if is_cause else NOTIFY_APART_ADVICE
    return make_finding("fsync-under-lock", "warning", problem, fix)


def _is_flushing(sample: WaitSample) -> bool:
    """Tell whether any notifier flushes WAL. On a fast disk the lock changes hands before its holder is sampled."""
    events = [sample.lock_holder_event or "", *(count.event for count in sample.events if count.role == "notifier")]
    return any(map(is_wal_flush, events))


class StandbyWait(NamedTuple):
    """The holders of the commit lock wait for a synchronous standby."""

    samples: list[WaitSample]
    hung: WaitSample | None  # If one holder has waited all along, this is the first sample of it.


def standby_wait(samples: Sequence[WaitSample]) -> StandbyWait | None:
    """Return None unless a standby is what mostly keeps sessions waiting for the lock."""
    waiting = [sample for sample in samples if sample.lock_waiters and sample.lock_holder_event == "IPC/SyncRep"]
    if len(waiting) < _MIN_SAMPLES or 2 * total_waiters(waiting) < total_waiters(samples):
        return None
    pid = statistics.mode(sample.lock_holder for sample in waiting)
    held = [sample for sample in waiting if sample.lock_holder == pid]
    is_hung = 2 * len(held) > len(waiting) and held[-1].at - held[0].at >= _HUNG_SECONDS
    return StandbyWait(waiting, held[0] if is_hung else None)


def standby_under_lock(wait: StandbyWait, who: str = "") -> Finding:
    who, peak = who or "a session", max(sample.lock_waiters for sample in wait.samples)
    if wait.hung:
        problem = (
            f"A synchronous standby does not answer. Since {clock(wait.hung.at)} UTC or earlier, {who} has "
            "waited for it while holding the commit lock, so every commit that notifies hangs, even one that "
            f"writes nothing: up to {peak} of them."
        )
        fix = (
            "Bring the standby back (see pg_stat_replication), or take it out of synchronous_standby_names and "
            "reload. Ending that session only lets the next one hang."
        )
        return make_finding("standby-under-lock", "critical", problem, fix)
    problem = (
        f"The commit lock is held while a commit waits for a synchronous standby, so {who} can commit only one "
        f"round trip at a time. Up to {peak} sessions were waiting."
    )
    fix = f"Find out why the standby is slow (see pg_stat_replication). {STANDBY_ADVICE}"
    return make_finding("standby-under-lock", "warning", problem, fix)


def total_waiters(samples: Sequence[WaitSample]) -> int:
    return sum(sample.lock_waiters for sample in samples)
