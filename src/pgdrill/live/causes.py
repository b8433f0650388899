"""What is behind a symptom on a live server: late listeners, the commit lock's users, and channels with no listener."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pgdrill.instruments.traffic.readings import Deliveries, Traffic
from pgdrill.instruments.waits.findings import standby_wait, total_waiters
from pgdrill.instruments.waits.readings import BLOCKED, WaitSample
from pgdrill.live.activity.sessions import STORM_NOTIFIES, SessionHistory, by_application
from pgdrill.live.evidence import LiveEvidence
from pgdrill.runs.names import without_case

ListenerState = Literal["stalled", "slow", "busy", "just stopped", "recovered", "on time"]

_STALLED_SECONDS = 60  # in one statement, or blocked with only SQL to show progress
_NO_PROGRESS_SECONDS = 8  # blocked, where deliveries or its place in the queue would show progress at once
_MIN_BLOCKED_SHARE, _MIN_BLOCKED_SAMPLES = 0.1, 3
_BUSY_SECONDS = 1
_FULL_QUEUE = 0.9999  # Before PostgreSQL 17, it is full a few pages short of the whole.
_MIN_CONTENDER_SHARE = 0.2
_LONG_HOLD_SECONDS = 0.2
_QUEUE_WRITE_EVENTS = re.compile(r"CPU|IO/SLRU|LWLock/Notify", re.IGNORECASE)
_MIN_UNDELIVERED_COMMITS = 5  # so that a delivery cannot have been just outside the window


def listener_state(session: SessionHistory, live: LiveEvidence) -> ListenerState:
    if session.is_blocked:
        shows_progress = session.deliveries is not None or session.late_seconds is not None
        limit = min(_NO_PROGRESS_SECONDS, live.seconds / 3) if shows_progress else _STALLED_SECONDS
        if not (session.advanced_at and (live.view.end or 0) - session.advanced_at < limit):
            return "stalled"
        return "on time" if _catches_up(session, live) else "slow"
    if session.stuck and not session.lock_waits:
        left_open = session.stuck.state.startswith("idle") and not session.transactions_ended
        if left_open or session.stuck.seconds >= _STALLED_SECONDS:
            return "stalled"
    if session.has_recovered:
        return "recovered"
    if session.newly_stuck and session.is_first_pause(session.newly_stuck):
        return "just stopped"  # Only how the pause ends will show whether it is stalled, or slow or busy.
    if session.events[BLOCKED] >= max(_MIN_BLOCKED_SAMPLES, _MIN_BLOCKED_SHARE * live.view.looks):
        return "on time" if _catches_up(session, live) else "slow"
    if 2 * session.lock_waits > session.events.total():
        return "on time"  # The commit lock makes its transactions long, and has a finding of its own.
    return "busy" if max(session.longest_transaction, session.stuck_seconds) >= _BUSY_SECONDS else "on time"


def _catches_up(session: SessionHistory, live: LiveEvidence) -> bool:
    """Tell whether a listener was never far behind. A client that reads in bursts may still block its backend often."""
    return session.late_seconds is not None and session.late_seconds < min(_BUSY_SECONDS / 2, live.seconds / 10)


def listeners_in(state: ListenerState, live: LiveEvidence) -> list[SessionHistory]:
    """Return the listeners in a state. Those with the longest delay come first."""
    sessions = [session for session in live.listeners if listener_state(session, live) == state]
    return sorted(
        sessions, key=lambda session: -(session.stuck.seconds if session.stuck else session.late_seconds or 0)
    )


def had_unread(session: SessionHistory, live: LiveEvidence) -> bool:
    """Tell whether any notification waited for a listener. If its place in the queue is unknown, any traffic counts."""
    if session.late_seconds is not None:
        return session.late_seconds >= _BUSY_SECONDS / 2
    if counts := [load.notifications for load in live.loads if load.notifications is not None]:
        return any(counts)
    return bool(live.view.queue and live.view.queue.peak) or any(other.is_notifier for other in live.sessions.values())


def unreceived_channels(live: LiveEvidence) -> list[str]:
    """Return the channels whose notifications nobody receives, the busiest first."""
    if any(listener_state(session, live) != "on time" for session in live.listeners):
        return []  # A listener that cannot read the queue might be listening on any channel.
    no_listeners = live.view.all_listeners_known and not live.listeners
    sent, commits = Counter[str](), Counter[str]()
    failed = {calls.channel for traffic, _ in live.readings(Traffic) for calls in traffic.failed}
    received = {channel for session in live.listeners for channel in session.listens_to}
    for capture in live.captures:
        deliveries = capture.readings_of(Deliveries)
        received.update(channel for reading in deliveries for channel in reading.by_channel)
        if deliveries or no_listeners:
            for traffic in capture.readings_of(Traffic):
                for calls in traffic.sent:
                    sent[calls.channel] += calls.count
                    commits[calls.channel] += min(calls.count, traffic.commits.get(calls.pid, 0))
    min_commits = 0 if no_listeners else _MIN_UNDELIVERED_COMMITS
    awaited = set(map(without_case, received | failed))  # Other findings explain another spelling, or a failure.
    return [
        name for name, _ in sent.most_common() if without_case(name) not in awaited and commits[name] >= min_commits
    ]


def queue_holders(live: LiveEvidence) -> list[SessionHistory]:
    return [session for session in live.listeners if listener_state(session, live) in ("stalled", "slow")]


def is_queue_full(live: LiveEvidence) -> bool:
    """Tell whether commits fail for want of room in the queue. Without a probe, the sign is that they abort."""
    if any(calls.cause == "queue" for traffic, _ in live.readings(Traffic) for calls in traffic.failed):
        return True
    full = [sample for sample in live.samples if (sample.queue_usage or 0) >= _FULL_QUEUE]
    return len(full) > 1 and (full[-1].aborted_xids or 0) > (full[0].aborted_xids or 0)


def lock_contenders(live: LiveEvidence) -> list[SessionHistory]:
    """Return the sessions of the applications that most often waited for the commit lock, or held it."""
    groups = by_application(session for session in live.sessions.values() if session.lock_waits or session.lock_holds)
    groups.sort(key=_lock_samples, reverse=True)
    counts = [_lock_samples(group) for group in groups]
    threshold = min(_MIN_CONTENDER_SHARE * sum(counts), max(counts, default=0))
    return [session for group in groups if _lock_samples(group) >= threshold for session in group]


def _lock_samples(sessions: Sequence[SessionHistory]) -> int:
    return sum(session.lock_waits + session.lock_holds for session in sessions)


def bulk_notifiers(live: LiveEvidence) -> list[SessionHistory]:
    """Return the sessions that notify in bulk. Without probes, the sign is a long hold of the lock with no wait."""
    counted = [session for session in live.sessions.values() if session.max_notifies >= STORM_NOTIFIES]
    if counted or live.view.rates.notifying_commits_per_second is not None:
        return sorted(counted, key=lambda session: -session.max_notifies)
    holders = {}
    holds = itertools.groupby(live.samples, lambda sample: sample.lock_holder if sample.lock_waiters else None)
    for pid, group in holds:
        held, session = list(group), live.sessions.get(pid or 0)
        is_long = held[-1].at - held[0].at >= _LONG_HOLD_SECONDS
        is_writing = all(_QUEUE_WRITE_EVENTS.match(sample.lock_holder_event or "") for sample in held)
        # Among equals that take turns, one may be sampled twice by chance. But they wait more often than they hold.
        if session and is_long and is_writing and session.lock_holds > 2 * session.lock_waits:
            holders[pid] = session
    return list(holders.values())


def samples_held_by(sessions: Sequence[SessionHistory], live: LiveEvidence) -> list[WaitSample]:
    """Return the samples in which one of the sessions held the commit lock while others waited."""
    pids = {session.who.pid for session in sessions}
    return [sample for sample in live.samples if sample.lock_waiters and sample.lock_holder in pids]


def has_slow_holder(live: LiveEvidence) -> bool:
    """Tell whether the commit lock's queue is due to a standby or to bulk NOTIFY, and not to the number of commits."""
    behind_bulk = total_waiters(samples_held_by(bulk_notifiers(live), live))
    return bool(standby_wait(live.samples)) or 3 * behind_bulk >= total_waiters(live.samples) > 0
