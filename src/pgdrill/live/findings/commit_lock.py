"""Sessions queue up for the lock that puts notifications in commit order."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.findings import BATCH_ADVICE, COMMIT_LOCK_PROBLEM, timed_lock_facts
from pgdrill.live.causes import has_slow_holder, lock_contenders, unreceived_channels
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, main_channels, name_sessions, on_channels
from pgdrill.runs.names import clock

RANK = 30
_CRITICAL_WAITERS, _CRITICAL_SECONDS = 10, 5
_BATCH_NOTIFIES = 10  # in a transaction


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    pileups = live.view.pileups
    if not pileups or has_slow_holder(live):
        return None
    worst = max(pileups, key=lambda pileup: pileup.waited_seconds)
    highest = max(pileups, key=lambda pileup: pileup.peak)
    sessions = lock_contenders(live)
    channels = main_channels(sessions)
    others = f" (the worst of {len(pileups)} such times)" if len(pileups) > 1 else ""
    queue = (
        f"from {clock(worst.start)} to {clock(worst.end)} UTC{others}, {worst.waiters:.0f} sessions were waiting "
        f"for it on average, with a peak of {worst.peak} at {clock(worst.peak_at)}"
    )
    if highest.peak > worst.peak:
        queue += f" ({highest.peak} at {clock(highest.peak_at)}, in another)"
    problem = f"{COMMIT_LOCK_PROBLEM}: {'; '.join([queue, *timed_lock_facts(result)])}."
    if (long_waits := live.view.long_lock_waits) and long_waits.during:
        mean = long_waits.during_seconds / long_waits.during
        problem += f" By pg_stat_lock, {long_waits.during:,} waits for a lock on an object took over "
        problem += f"{long_waits.min_seconds:g} s meanwhile, {mean:.3g} s on average."
    if sessions:
        problem += f" The queue is mostly {name_sessions(sessions)}, notifying{on_channels(channels)}."
    no_listeners = live.view.all_listeners_known and not result.listeners
    if no_listeners or (channels and set(channels) <= set(unreceived_channels(live))):
        fix = "Nobody receives these notifications: drop the trigger or the NOTIFY, and the queue goes with it."
    elif (result.notifications_per_transaction or 0) >= _BATCH_NOTIFIES:
        fix = "These transactions are batches already. Run fewer of them at once, and notify once for each."
    else:
        fix = f"{BATCH_ADVICE} If nobody needs them, drop the trigger or the NOTIFY."
    is_critical = worst.waiters >= _CRITICAL_WAITERS and worst.end - worst.start >= _CRITICAL_SECONDS
    finding = make_finding("commit-lock", "critical" if is_critical else "warning", problem, fix)
    return attribute(finding, (worst.start, worst.end), sessions, channels)
