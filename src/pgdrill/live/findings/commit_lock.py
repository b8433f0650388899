"""Sessions queue up for the lock that puts notifications in commit order."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.findings import BATCH_ADVICE, COMMIT_LOCK_PROBLEM, timed_lock_facts
from pgdrill.live.causes.lock_causes import contenders, explained_otherwise
from pgdrill.live.causes.unheard import unheard_channels
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, main_channels, on_channels, parties
from pgdrill.runs.names import clock

RANK = 30
_CRITICAL_WAITERS, _CRITICAL_SECONDS = 10, 5
_BATCHED = 10  # NOTIFY in a transaction


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    if not (pileups := live.view.pileups) or explained_otherwise(live):
        return None
    worst, peak = max(pileups, key=lambda one: one.waited_seconds), max(pileups, key=lambda one: one.peak)
    guilty = contenders(live)
    channels = main_channels(guilty)
    others = f" (the worst of {len(pileups)} such times)" if len(pileups) > 1 else ""
    highest = f"a peak of {worst.peak} at {clock(worst.peak_at)}"
    highest += f" ({peak.peak} at {clock(peak.peak_at)}, in another)" * (peak.peak > worst.peak)
    facts = [
        f"from {clock(worst.start)} to {clock(worst.end)} UTC{others}, {worst.waiters:.0f} sessions were waiting "
        f"for it on average, with {highest}",
        *timed_lock_facts(result),
    ]
    who = f" The queue is mostly {parties(guilty)}, notifying{on_channels(channels)}." if guilty else ""
    if (channels and set(channels) <= set(unheard_channels(live))) or (
        live.view.all_listeners_known and not result.listeners
    ):
        fix = "Nobody receives these notifications: drop the trigger or the NOTIFY, and the queue goes with it."
    elif (result.notifications_per_transaction or 0) >= _BATCHED:
        fix = "These transactions are batches already. Run fewer of them at once, and notify once for each."
    else:
        fix = f"{BATCH_ADVICE} If nobody needs them, drop the trigger or the NOTIFY."
    critical = worst.waiters >= _CRITICAL_WAITERS and worst.end - worst.start >= _CRITICAL_SECONDS
    finding = make_finding(
        "commit-lock", "critical" if critical else "warning", f"{COMMIT_LOCK_PROBLEM}: {'; '.join(facts)}.{who}", fix
    )
    return attribute(finding, (worst.start, worst.end), guilty, channels)
