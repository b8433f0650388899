"""The commit lock is held while the commit record goes to disk."""

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Finding, Result
from pgdrill.instruments.waits.summary import wait_samples
from pgdrill.live.evidence.lock_causes import contenders, explained_otherwise
from pgdrill.live.wording import finding, main_channels
from pgdrill.postgres.versions import is_wal_flush
from pgdrill.runs.schema import WaitSample

RANK = 40
_SHARE = 0.25
_FEWEST = 3


def find(result: Result, evidence: Evidence) -> Finding | None:
    contended = [sample for sample in wait_samples(evidence) if sample.lock_waiters]
    flushing = sum(map(_flushing, contended))
    if flushing < max(_FEWEST, _SHARE * len(contended)):
        return None
    live = evidence.live
    if live and (not live.view.pileups or explained_otherwise(live)):
        return None
    guilty = contenders(live) if live else []
    return finding(
        "fsync-under-lock",
        "warning",
        f"In {flushing} of {len(contended)} samples of a queue for the commit lock, a notifier was waiting for its WAL "
        "to be flushed. The lock is held meanwhile, so commits that notify cannot share a flush.",
        "Notify in a transaction of its own after the write, or set synchronous_commit = off where the last "
        "commits may be lost.",
        when=(live.view.pileups[0].start, live.view.pileups[-1].end) if live else (None, None),
        sessions=guilty,
        channels=main_channels(guilty),
    )


def _flushing(sample: WaitSample) -> bool:
    """On a fast disk the lock changes hands before its holder can be looked at, so any notifier counts."""
    events = [sample.lock_holder_event or "", *(count.event for count in sample.events if count.role == "notifier")]
    return any(is_wal_flush(event) for event in events)
