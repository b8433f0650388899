"""Sessions queue up for the lock that puts notifications in commit order."""

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Finding, Result
from pgdrill.live.evidence.lock_causes import contenders, explained_otherwise
from pgdrill.live.evidence.unheard import unheard_channels
from pgdrill.live.evidence.view import Observed
from pgdrill.live.wording import finding, main_channels, on_channels, parties
from pgdrill.runs.clock import clock

RANK = 30
_WAITERS = 2  # on average
_HANDOFFS = 0.5  # for each NOTIFY; it decides only where sessions were not sampled
_CRITICAL_WAITERS, _CRITICAL_SECONDS = 10, 5
_BATCHED = 10  # NOTIFY in a transaction
_PROBLEM = "Commits that notify take turns on one lock"
_BATCH = "More sessions only lengthen the queue. Send many notifications in one transaction, or from a few sessions."


def find(result: Result, evidence: Evidence) -> Finding | None:
    if evidence.live:
        return _on_a_live_server(result, evidence.live)
    waiters, handoffs = result.waits.lock_waiters, result.waits.lock_handoff_kills
    if not (waiters >= _WAITERS if waiters is not None else (handoffs or 0) >= _HANDOFFS):
        return None
    facts = [] if waiters is None else [f"{waiters:.0f} sessions were waiting for it on average"]
    facts += _timed(result)
    if handoffs:
        facts.append(f"handing it on took {handoffs:.2f} kill() per NOTIFY")
    return finding("commit-lock", "warning", f"{_PROBLEM}: {'; '.join(facts)}.", _BATCH)


def _on_a_live_server(result: Result, live: Observed) -> Finding | None:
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
        *_timed(result),
    ]
    who = f" The queue is mostly {parties(guilty)}, notifying{on_channels(channels)}." if guilty else ""
    if (channels and set(channels) <= set(unheard_channels(live))) or (
        live.view.all_listeners_known and not result.listeners
    ):
        fix = "Nobody receives these notifications: drop the trigger or the NOTIFY, and the queue goes with it."
    elif (result.notifications_per_transaction or 0) >= _BATCHED:
        fix = "These transactions are batches already. Run fewer of them at once, and notify once for each."
    else:
        fix = f"{_BATCH} If nobody needs them, drop the trigger or the NOTIFY."
    critical = worst.waiters >= _CRITICAL_WAITERS and worst.end - worst.start >= _CRITICAL_SECONDS
    return finding(
        "commit-lock",
        "critical" if critical else "warning",
        f"{_PROBLEM}: {'; '.join(facts)}.{who}",
        fix,
        when=(worst.start, worst.end),
        sessions=guilty,
        channels=channels,
    )


def _timed(result: Result) -> list[str]:
    wait, hold, cost = result.waits.lock_wait, result.waits.lock_hold, result.passes.get(result.waits.lock_pass)
    if not (wait and wait.mean_us and hold and hold.mean_us):
        return []
    slowing = ""
    if cost and cost.latency_ms and result.latency_ms and cost.latency_ms > result.latency_ms:
        slowing = f", which stretched a transaction from {result.latency_ms:.2f} to {cost.latency_ms:.2f} ms"
    return [
        f"under tracing{slowing}, a commit waited {wait.mean_us / 1000:.2f} ms to hold it for {hold.mean_us:,.0f} us"
    ]
