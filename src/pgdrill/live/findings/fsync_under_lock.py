"""The commit lock is held while the commit record goes to disk."""

from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.findings import fsync_under_lock
from pgdrill.live.causes import has_slow_holder, lock_contenders
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, main_channels

RANK = 40


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    finding, pileups = fsync_under_lock(live.samples), live.view.pileups
    if not (finding and pileups) or has_slow_holder(live):
        return None
    sessions = lock_contenders(live)
    return attribute(finding, (pileups[0].start, pileups[-1].end), sessions, main_channels(sessions))
