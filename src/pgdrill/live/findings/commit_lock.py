"""Sessions queue up for the lock that puts notifications in commit order."""

from msgspec.structs import replace

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.findings import (
    ASYNC_COMMIT_ADVICE,
    BATCH_ADVICE,
    COMMIT_LOCK_PROBLEM,
    NOTIFY_APART_ADVICE,
    timed_lock_facts,
)
from pgdrill.live import fixes
from pgdrill.live.activity.strain import Strain
from pgdrill.live.causes import has_slow_holder, lock_contenders, unreceived_channels
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.host_causes import host_cause
from pgdrill.live.results import LiveResult
from pgdrill.live.sources import senders_of, with_sources
from pgdrill.live.wording import attribute, listened_channels, main_channels, name_sessions, on_channels
from pgdrill.runs.names import clock

RANK = 30
_BATCH_NOTIFIES = 10  # in a transaction
_DROP_FIX = (
    "Nobody receives these notifications. Unless a worker that should is down, drop the trigger or the NOTIFY, and the "
    "queue goes with it."
)
_AFTER_CAUSE_FIX = "Then attach again: the queue may go with its cause, with no change to how you notify."


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    pileups, cause = live.view.pileups, host_cause(result)
    if not pileups or has_slow_holder(live):
        return None
    worst = max(pileups, key=lambda pileup: pileup.waited_seconds)
    sessions = lock_contenders(live)
    channels = main_channels(sessions)
    problem = f"{COMMIT_LOCK_PROBLEM}: {'; '.join([_queue(live), *timed_lock_facts(result)])}."
    if (long_waits := live.view.long_lock_waits) and long_waits.during:
        mean = long_waits.during_seconds / long_waits.during
        problem += f" By pg_stat_lock, {long_waits.during:,} waits for a lock on an object took over "
        problem += f"{long_waits.min_seconds:g} s meanwhile, {mean:.3g} s on average."
    if sessions:
        notifying = f", notifying{on_channels(channels)}" if channels else ""
        problem += f" The queue is mostly {name_sessions(sessions)}{notifying}."
    senders, sql = senders_of(sessions, channels, live), []
    no_listeners = live.view.all_listeners_known and not live.listeners
    if no_listeners or (channels and set(channels) <= set(unreceived_channels(live))):
        fix, sql = _DROP_FIX, fixes.turn_off(senders, live)
    elif cause and cause.id == "slow-disk":
        fix = f"{NOTIFY_APART_ADVICE} {ASYNC_COMMIT_ADVICE}"
        sql = fixes.for_senders(fixes.batch_through_outbox, senders, live)
    elif cause:
        fix = _AFTER_CAUSE_FIX
    elif (result.notifications_per_transaction or 0) >= _BATCH_NOTIFIES:
        fix = "These transactions are batches already. Run fewer of them at once, and notify once for each."
    else:
        is_awaited = not set(channels).isdisjoint(listened_channels(live.listeners))
        is_awaited |= any(finding.id in ("listener-gone", "channel-mismatch") for finding in result.findings)
        fix = BATCH_ADVICE if is_awaited else f"{BATCH_ADVICE} If nobody needs them, drop the trigger or the NOTIFY."
        sql = fixes.for_senders(fixes.batch_through_outbox, senders, live)
    if cause:
        problem = f"This follows from {cause.id}. {_amplification(live.strain)} {problem}"
        fix = f"Deal with {cause.id} first. {fix}"
    finding = make_finding("commit-lock", live.strain.severity, problem, fix)
    finding = attribute(finding, (worst.start, worst.end), sessions, channels)
    return replace(with_sources(finding, senders, sql), amplifies=cause and cause.id)


def _queue(live: LiveEvidence) -> str:
    pileups = live.view.pileups
    worst = max(pileups, key=lambda pileup: pileup.waited_seconds)
    highest = max(pileups, key=lambda pileup: pileup.peak)
    others = f" (the worst of {len(pileups)} such times)" if len(pileups) > 1 else ""
    queue = (
        f"from {clock(worst.start)} to {clock(worst.end)} UTC{others}, {worst.waiters:.0f} sessions were waiting "
        f"for it on average, with a peak of {worst.peak} at {clock(worst.peak_at)}"
    )
    if highest.peak > worst.peak:
        queue += f" ({highest.peak} at {clock(highest.peak_at)}, in another)"
    return queue


def _amplification(strain: Strain) -> str:
    """Say how much worse the lock makes the cause. Without it, the sessions' delays would overlap."""
    sessions = strain.waiters + 1
    if strain.delay == "throttled":
        return (
            f"While its holder is throttled, the lock stops {sessions:.0f} sessions. But the quota would stop them "
            "too, so all that the lock adds is the CPU time of NOTIFY and of its queue."
        )
    if not (strain.has_slow_flush and strain.host):
        return f"The lock multiplies it: each delay of the holder stops {sessions:.0f} sessions, and not one."
    cores = sum(load.cores for load in strain.host.applications if load.role == "notifier")
    most = max(1, min(sessions, strain.host.cpu.cpus / cores)) if cores else sessions  # They may fill the CPUs first.
    # Some sessions are always between two commits, and miss a flush that the others share.
    return (
        f"The lock makes it {max(1, most / 3):.0f} to {most:.0f} times worse: each commit has a flush to itself, "
        "and without NOTIFY that many could share one."
    )
