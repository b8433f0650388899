"""The load is close to the most that the server can do."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.findings import BATCH_ADVICE
from pgdrill.live.causes import lock_contenders
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.headroom import is_lock_saturated
from pgdrill.live.host_causes import host_cause
from pgdrill.live.results import LiveResult
from pgdrill.live.sources import senders_of, with_sources
from pgdrill.live.wording import attribute, describe_headroom, main_channels, name_sessions
from pgdrill.tables import number

RANK = 90
_NEAR, _SURELY_OVER = 0.75, 0.6  # shares of the ceiling: the likely one, and the lowest that the evidence allows
_FIXES = {
    "commit-lock": f"{BATCH_ADVICE} A faster disk for pg_wal helps if the lock's holder mostly flushes.",
    "cpu": "Add CPUs or raise the server's quota. Or notify less often, or to fewer listening sessions.",
    "disk": "Raise the limit that the server's cgroup has on the disk, or send many notifications in one transaction.",
}


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    headroom = result.headroom
    if (headroom.used or 0) < _NEAR or (headroom.used_low or 0) < _SURELY_OVER or headroom.limit not in _FIXES:
        return None
    if is_lock_saturated(live) or live.strain.severity == "critical" or host_cause(result):
        return None  # The ceiling has been reached, and other findings say why.
    senders = [session for session in live.sessions.values() if session.is_notifier] or lock_contenders(live)
    rate = live.view.rates.notifying_commits_per_second
    problem = describe_headroom(headroom) + (f" The present rate is {number(rate)}." if rate else "")
    problem += (
        " Sessions already queue at times." if live.view.pileups else " With a little more load, sessions will queue."
    )
    problem += f" The notifications come from {name_sessions(senders)}." if senders else ""
    finding = make_finding("near-ceiling", "warning", problem, _FIXES[headroom.limit])
    channels = main_channels(senders)
    return with_sources(attribute(finding, live.span, senders, channels), senders_of(senders, channels, live))
