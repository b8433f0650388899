"""How much of its nearest limit a server uses, and the rate of notifying commits at which it would reach it.

Each limit's use is taken to grow in proportion to the load. A server gets more efficient as it gets busier, so the
use is a range. Its high end is what a commit costs now. Its low end allows for quicker wake-ups, warm caches, listeners
that take several notifications at once, and background work that does not grow. docs/diagnose.md has where this fails.
"""

import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from pgdrill.errors import Unavailable
from pgdrill.instruments.host.totals import HostLoad
from pgdrill.instruments.spread import Spread, spread
from pgdrill.instruments.waits.readings import CommitLock
from pgdrill.instruments.waits.summary import commit_lock_readings, queue_share
from pgdrill.live.activity.traffic import counting_start
from pgdrill.live.causes import has_slow_holder, listeners_in
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import Ceiling, Headroom, LimitName, LiveResult

_MARGIN = 1.1  # A machine's speed varies by this much from one minute to the next.
_MIN_SAMPLES = 8
_SATURATED_SHARE = 0.9  # of the samples, with a queue at the lock
_MIN_HOLDS, _MIN_HANDOFFS = 10, 5
_USUAL_HANDOFF_SECONDS = 50e-6  # where too few were seen
_QUICK_HANDOFF_SECONDS = 25e-6  # under full load, on a VM
_IDLE_WAKEUP_SECONDS = 30e-6  # the most that waking an idle CPU adds to that
_PROBE_COST_FACTOR = 2  # The traps cost about as much as the probes' own code.
_MAX_BATCH = 4  # the most notifications that a listener is expected to take in one wake-up
_FULL_CPUS, _USABLE_CPUS = 0.96, 0.9  # Few sessions cannot fill the CPUs, and may reach only the second share.
_WARM_USE = {"commit-lock": 0.25, "cpu": 0.4}  # Below this, caches are cold.
_COLD_SPEEDUP = 3  # A commit on an idle server costs up to so many times more.


class _Use(NamedTuple):
    """The share of a limit that is in use."""

    limit: LimitName
    low: float
    likely: float
    high: float

    @classmethod
    def between(cls, limit: LimitName, low: float, high: float, measured_at: float = 1) -> "_Use":
        """`measured_at` is the use at the time when a commit's cost was measured, if that was lower than `high`."""
        low, high = min(low, 1), min(high, 1)
        low /= 1 + (_COLD_SPEEDUP - 1) * max(0, 1 - min(high, measured_at) / _WARM_USE[limit])
        return cls(limit, low, math.sqrt(low * high), high)


def find_headroom(result: LiveResult, live: LiveEvidence) -> Headroom:
    """Raise Unavailable, with the reason, where the model does not hold."""
    _check_model(live)
    uses = [*_listener_use(result, live), *_host_uses(live), _lock_use(live)]
    nearest = max(uses, key=lambda use: use.likely)
    low, high = max(use.low for use in uses), max(use.high for use in uses)
    if not low:
        raise Unavailable(
            f"the commit lock is less than {high:.0%} used, which is too little for samples alone to measure"
        )
    headroom = Headroom(limit=nearest.limit, used=nearest.likely, used_low=low, used_high=high)
    return replace(headroom, ceiling=ceiling_at(headroom, live.view.rates.notifying_commits_per_second))


def ceiling_at(headroom: Headroom, rate: float | None) -> Ceiling:
    """Return the range that a present rate would have at the ceiling."""
    if not (rate and headroom.used_low and headroom.used_high):
        return Ceiling()
    return Ceiling(rate / headroom.used_high / _MARGIN, rate / headroom.used_low * _MARGIN)


def is_lock_saturated(live: LiveEvidence) -> bool:
    return bool(live.view.pileups) and (queue_share(live) or 0) >= _SATURATED_SHARE


def were_pileups_over(live: LiveEvidence) -> bool:
    """Tell whether the pile-ups had ended when probes began to count, so that they counted another load."""
    return bool(live.view.pileups) and live.view.pileups[-1].end < counting_start(live.captures)


def _check_model(live: LiveEvidence) -> None:
    rates = live.view.rates
    if any(notice.id in ("hidden-sessions", "standby") for notice in live.run.warnings):
        raise Unavailable("the sessions that notify cannot be seen from here")
    if len(live.samples) < _MIN_SAMPLES:
        raise Unavailable("there are too few samples")
    if has_slow_holder(live):
        raise Unavailable("single commits hold the commit lock for long, so the number of commits is not the limit")
    if were_pileups_over(live):
        raise Unavailable("the commit lock was the limit during a pile-up, which was over before NOTIFY was counted")
    if 0 in (rates.notifying_commits_per_second, rates.most_notifying_commits_per_second, rates.queued_bytes):
        raise Unavailable("no commit notified")
    if statistics.fmean(waiters for _, waiters in live.view.timeline.other_waiters) >= 1 and not live.view.pileups:
        raise Unavailable("sessions queue for other locks, which may be the nearer limit")


def _lock_use(live: LiveEvidence) -> _Use:
    """If a slow disk or a want of CPU makes the queue at the lock, the limit is named after that."""
    strain, use = live.strain, _own_lock_use(live)
    if strain.has_slow_flush:
        return use._replace(limit="disk")
    return use._replace(limit="cpu") if strain.pileups and (strain.delay == "throttled" or strain.cpu_taker) else use


def _own_lock_use(live: LiveEvidence) -> _Use:
    if is_lock_saturated(live):
        return _Use("commit-lock", 1, 1, 1)
    queued = queue_share(live) or 0
    locks = [lock for lock, _ in commit_lock_readings(live)[1] if lock.delays]
    rate = live.view.rates.notifying_commits_per_second
    holds = spread([lock.hold for lock in locks])
    if rate and holds and holds.count >= _MIN_HOLDS:
        timed = _timed_lock_use(locks, holds, rate)
        # The probe may have missed a pile-up. The lock was busy for at least as long as sessions waited for it.
        least = queued if live.view.pileups else 0
        return _Use(timed.limit, max(timed.low, least), max(timed.likely, least), max(timed.high, least))
    use = _sampled_lock_use(queued, len(live.samples))
    # In a burst, the lock is busy for no longer than sessions wait.
    return use._replace(low=min(use.low, queued)) if live.view.pileups else use


def _timed_lock_use(locks: list[CommitLock], holds: Spread, commits_per_second: float) -> _Use:
    """At the ceiling, every hold is followed by a hand-off.

    Both may be quicker then. Each hand-off and each flush ends by waking a process, and CPUs sleep less deeply.
    """
    hold, handoff = (holds.mean_us or 0) / 1e6, _USUAL_HANDOFF_SECONDS
    handoffs = spread([lock.handoff for lock in locks if lock.handoff])
    if handoffs and handoffs.count >= _MIN_HANDOFFS:
        handoff = (handoffs.mean_us or 0) / 1e6
    probes = _PROBE_COST_FACTOR * sum(lock.delays.probes for lock in locks if lock.delays) / holds.count
    slowest = max(hold + handoff - probes, (hold + handoff) / 2)
    wakeups = 1 + sum(lock.delays.flushes for lock in locks if lock.delays) / holds.count
    from_idle = min(max(0, handoff - _QUICK_HANDOFF_SECONDS), _IDLE_WAKEUP_SECONDS)
    quickest = max(slowest - wakeups * from_idle, slowest / 2)
    while_timed = holds.count * slowest / (sum(lock.time.window for lock in locks if lock.time) or math.inf)
    return _Use.between("commit-lock", commits_per_second * quickest, commits_per_second * slowest, while_timed)


def _sampled_lock_use(share: float, samples: int) -> _Use:
    """Where commits arrive at random, the chance that one is waiting is the square of the lock's use."""
    # This is Wilson's interval for a share, at two standard errors.
    centre = (share * samples + 2) / (samples + 4)
    margin = 2 * math.sqrt(share * (1 - share) * samples + 1) / (samples + 4)
    low = math.sqrt(max(0, centre - margin)) if share else 0
    return _Use("commit-lock", low, math.sqrt(share), math.sqrt(min(1, centre + margin)))


def _host_uses(live: LiveEvidence) -> Iterator[_Use]:
    if not (host := live.view.host):
        return
    if host.disk and host.disk.limit:
        used = min(1, host.disk.limit.used)
        yield _Use("disk", used, used, used)
    cpu, unrelated = host.cpu, unrelated_cores(host, live)
    server = max(0, cpu.server - unrelated)
    least = max(0, server - cpu.background - _saved_by_batches(host, live))
    if cpu.quota:
        yield _Use.between("cpu", least / cpu.quota, cpu.server / cpu.quota)
    cpus = max(cpu.cpus - cpu.steal, cpu.cpus / 10)
    if cpu.busy >= _FULL_CPUS * cpus and server + cpu.clients >= cpu.busy - cpu.pgdrill - (1 - _FULL_CPUS) * cpus:
        yield _Use("cpu", 1, 1, 1)
    # As the load grows, the scheduler takes time from other work. That keeps between none and half of the CPUs.
    kept = min(unrelated + cpu.other_programs, cpus / 2)
    yield _Use.between("cpu", (least + cpu.clients) / cpus, (server + cpu.clients) / (cpus - kept) / _USABLE_CPUS)


def unrelated_cores(host: HostLoad, live: LiveEvidence) -> float:
    """Return the CPU time of the applications that do not notify or listen, which would not grow with the rate."""
    related = {load.who for load in host.applications if load.role != "other"}
    unrelated = {load.who for load in host.applications} - related
    if live.view.rates.notifying_commits_per_second is None:  # Without probes, a trigger's NOTIFY goes unseen.
        unrelated &= {
            statement.who for statement in live.view.statements if 2 * statement.running_long > statement.running
        }
    return sum(load.cores for load in host.applications if load.who in unrelated)


def _saved_by_batches(host: HostLoad, live: LiveEvidence) -> float:
    """When the CPUs are full, several sessions notify before a listener runs, and one wake-up serves them all.

    The square root was fitted to loads with 30 to 200 listeners, on two cores.
    """
    senders = sum(session.is_notifier or session.lock_waits > 0 for session in live.sessions.values())
    listening = sum(load.cores for load in host.applications if load.role == "listener")
    if any(session.is_notifier for session in live.listeners):
        return 0  # Their CPU time is not that of wake-ups alone.
    return listening * (1 - 1 / min(_MAX_BATCH, math.sqrt(max(1, senders))))


def _listener_use(result: LiveResult, live: LiveEvidence) -> Iterator[_Use]:
    """How fast a client can read shows only once it falls behind."""
    if listeners_in("stalled", live):
        raise Unavailable("a listener has stalled, so the queue fills at any rate")
    slow = {session.who.pid for session in listeners_in("slow", live)}
    for listener in (listener for listener in result.listeners if listener.pid in slow):
        sent, received = result.notify_rate(listener.channels), listener.deliveries_per_second
        if not (sent and received):
            raise Unavailable("a listener is past its limit, and what it receives was not counted")
        used = max(1, sent / received)
        yield _Use("listeners", used, used, used)
