"""The commit lock is held while the commit record goes to disk, or to a standby."""

from pgdrill.analysis.evidence import Evidence
from pgdrill.analysis.results import Result
from pgdrill.analysis.waits import wait_samples
from pgdrill.runs.schema import Notice, WaitSample

RANK = 40
_FLUSHING = {"io/walsync", "io/walwrite", "lwlock/walwrite", "ipc/syncrep"}  # PostgreSQL 17 changed their case
_SHARE = 0.25
_FEWEST = 3


def find(result: Result, evidence: Evidence) -> Notice | None:
    contended = [sample for sample in wait_samples(evidence) if sample.lock_waiters]
    flushing = sum(map(_flushing, contended))
    if flushing < max(_FEWEST, _SHARE * len(contended)):
        return None
    return Notice(
        "fsync-under-lock",
        f"In {flushing} of {len(contended)} looks at a queue for the commit lock, a notifier was waiting for its WAL "
        "to be flushed. The lock is held meanwhile, so commits that notify cannot share a flush. Notify in a "
        "transaction of its own after the write, or set synchronous_commit = off where the last commits may be lost.",
    )


def _flushing(sample: WaitSample) -> bool:
    """On a fast disk the lock changes hands before its holder can be looked at, so any notifier counts."""
    events = [sample.lock_holder_event or "", *(count.event for count in sample.events if count.role == "notifier")]
    return any(event.lower() in _FLUSHING for event in events)
