"""The commit lock is held while the commit record goes to disk, or to a standby."""

from pgdrill.analysis.evidence import Evidence
from pgdrill.analysis.results import Result
from pgdrill.analysis.waits import wait_samples
from pgdrill.runs.schema import Notice

RANK = 40
_FLUSHING = {"io/walsync", "io/walwrite", "lwlock/walwrite", "ipc/syncrep"}  # PostgreSQL 17 changed their case
_SHARE = 0.25
_FEWEST = 3


def find(result: Result, evidence: Evidence) -> Notice | None:
    held = [sample.lock_holder_event for sample in wait_samples(evidence) if sample.lock_holder_event]
    flushing = sum(event.lower() in _FLUSHING for event in held)
    if flushing < max(_FEWEST, _SHARE * len(held)):
        return None
    return Notice(
        "fsync-under-lock",
        f"The commit lock's holder was waiting for its WAL to be flushed in {flushing} of {len(held)} looks, so "
        "commits that notify cannot share a flush. Notify in a transaction of its own after the write, or set "
        "synchronous_commit = off where the last commits may be lost.",
    )
