"""Sessions queue up for the lock that puts notifications in commit order."""

from msgspec.structs import replace

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.commit_lock import COMMIT_LOCK_NOTE, other_waits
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
from pgdrill.live.wording import (
    attribute,
    join_names,
    listened_channels,
    main_channels,
    name_sessions,
    on_channels,
    session_count,
)
from pgdrill.runs.names import clock

RANK = 30
_BATCH_NOTIFIES = 10  # in a transaction
_MIN_OTHER_WAITERS = 1  # on average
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
    times = timed_lock_facts(result) if live.holder else []  # Otherwise they are not those of a pile-up.
    problem = f"{COMMIT_LOCK_PROBLEM}: {'; '.join([_queue(live), *times])}. {COMMIT_LOCK_NOTE}"
    problem += _other_locks(live.strain)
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
    """The mean is that of all pile-ups together, which the other findings and the tables give too."""
    pileups, waiters = live.view.pileups, session_count(live.strain.waiters)
    worst = max(pileups, key=lambda pileup: pileup.waited_seconds)
    highest = max(pileups, key=lambda pileup: pileup.peak)
    when = f"from {clock(worst.start)} to {clock(worst.end)} UTC"
    if len(pileups) > 1:
        when = f"during {len(pileups)} pile-ups, the worst of them {when}"
    elif live.strain.is_partial:
        when = f"during a pile-up {when}"
    peak = f"a peak of {highest.peak} at {clock(highest.peak_at)}"
    return f"{when}, {waiters} sessions were waiting for it on average, with {peak}"


def _other_locks(strain: Strain) -> str:
    """Say how a queue at other locks, which the tables show too, bears on this one."""
    waits = [wait for sample in strain.samples for wait in other_waits(sample) if wait.event.startswith("Lock/")]
    if sum(wait.sessions for wait in waits) < _MIN_OTHER_WAITERS * len(strain.samples):
        return ""
    events = join_names(sorted({wait.event for wait in waits}))
    return (
        f" Sessions also waited for other locks: {events}. A transaction keeps its locks while it waits for the commit "
        "lock, so that queue may follow from this one."
    )


def _amplification(strain: Strain) -> str:
    """Say how much worse the lock makes the cause. Without it, the sessions' delays would overlap."""
    sessions = strain.waiters + 1
    if strain.delay == "throttled":
        return (
            "While its holder is throttled, the commit lock stops every session in its queue. But the quota would "
            "stop them too, so all that the lock adds is the CPU time of NOTIFY and of its queue."
        )
    if not (strain.has_slow_flush and strain.host):
        return "The commit lock multiplies it: each delay of its holder stops every session in its queue."
    cores = sum(load.cores for load in strain.host.applications if load.role == "notifier")
    most = max(1, min(sessions, strain.host.cpu.cpus / cores)) if cores else sessions  # They may fill the CPUs first.
    # Some sessions are always between two commits, and miss a flush that the others share.
    return (
        f"The commit lock makes it {max(1, most / 3):.0f} to {most:.0f} times worse: each commit has a flush to "
        "itself, and without NOTIFY that many could share one."
    )
