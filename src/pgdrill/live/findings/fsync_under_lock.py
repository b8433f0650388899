"""The commit lock is held while the commit record goes to a disk that is not slow."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.findings import NOTIFY_APART_ADVICE, fsync_under_lock, sampled_flushes
from pgdrill.live.causes import has_slow_holder, lock_contenders
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.host_causes import host_cause
from pgdrill.live.results import LiveResult
from pgdrill.live.sources import senders_of, with_sources
from pgdrill.live.wording import attribute, main_channels, milliseconds
from pgdrill.tables import number

RANK = 40
_DELAY_FIX = "Set commit_delay = 0 for the role that notifies."


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    strain = live.strain
    if not strain.pileups or has_slow_holder(live) or host_cause(result) or strain.delay not in (None, "flushing"):
        return None
    evidence = sampled_flushes(live.samples)
    if strain.holder and strain.holder.is_timed:
        evidence = (
            f"The commit lock's holder was flushing WAL for {strain.holder.flushing:.0%} of its time, "
            f"and a flush took {number(milliseconds(strain.holder.flush_ms or 0))} ms."
        )
    if not evidence:
        return None
    finding, sessions = fsync_under_lock(evidence, is_cause=strain.delay == "flushing"), lock_contenders(live)
    if strain.is_flush_delayed:
        problem = f"{evidence} A flush takes about as long as commit_delay, which is {strain.commit_delay_ms:g} ms. "
        problem += "That delay lets other commits join a flush, but those that notify are waiting for the lock."
        finding = make_finding("fsync-under-lock", "warning", problem, f"{_DELAY_FIX} {NOTIFY_APART_ADVICE}")
    channels = main_channels(sessions)
    return with_sources(attribute(finding, strain.span, sessions, channels), senders_of(sessions, channels, live))
