"""Where the commit lock's busy time goes. Its largest part leads to the cause of a queue."""

from collections.abc import Sequence
from dataclasses import dataclass

from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.host.totals import HostLoad
from pgdrill.instruments.spread import spread
from pgdrill.instruments.waits.readings import CommitLock, WaitSample
from pgdrill.postgres.versions import is_wal_flush

HOLDER_PARTS = {
    "running": "running",
    "waiting_for_cpu": "waiting for a CPU",
    "throttled": "throttled",
    "flushing": "flushing WAL",
    "waiting_for_standby": "waiting for a standby",
    "other_waits": "in other waits",
}
_STANDBY_EVENT = "IPC/SyncRep"
_MIN_HOLDS = 3
_CPU_WAITS_UNDER_LOCK = 0.75  # A commit needs a CPU for its statement, then for the lock, and twice within a flush.


@dataclass(frozen=True)
class HolderTime:
    """Shares of the time for which the lock was held or handed on. They add up to 1, and are keys of the JSON."""

    running: float  # Waking the next holder counts as this.
    waiting_for_cpu: float
    throttled: float
    flushing: float
    waiting_for_standby: float
    other_waits: float  # as for a page or an LWLock
    flush_ms: float | None  # of one flush
    is_timed: bool  # Otherwise the shares are a rough estimate from samples, which is never shown.

    @property
    def shares(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name not in ("flush_ms", "is_timed")}

    @property
    def largest(self) -> str:
        """The name of the largest part."""
        return max(self.shares, key=self.shares.__getitem__)


def timed_holder(locks: Sequence[CommitLock], throttled: float, samples: Sequence[WaitSample]) -> HolderTime | None:
    """Return what the probe timed. It sees a throttled holder wait for a CPU, so `throttled` is the cgroup's share."""
    timed = [(lock.time, lock.delays) for lock in locks if lock.time and lock.delays]
    holds = spread([lock.hold for lock in locks])
    if not (timed and holds and holds.count >= _MIN_HOLDS):
        return None
    queued = sum(delays.queued + delays.next_queued for _, delays in timed)
    flushing = sum(delays.flushing for _, delays in timed)
    before = sum(delays.slept_before_flush for _, delays in timed)
    after = sum(delays.slept_after_flush for _, delays in timed)
    # A hold that began before the window counts in whole among the delays.
    busy = max(sum(time.held + time.handing_on for time, _ in timed), queued + flushing + before + after)
    if busy <= 0:
        return None
    stopped = min(queued, throttled * sum(time.window for time, _ in timed))
    has_standby = any(count.event == _STANDBY_EVENT for sample in samples for count in sample.events)
    return HolderTime(
        running=max(0, 1 - (queued + flushing + before + after) / busy),
        waiting_for_cpu=(queued - stopped) / busy,
        throttled=stopped / busy,
        flushing=flushing / busy,
        waiting_for_standby=after / busy if has_standby else 0,
        other_waits=(before if has_standby else before + after) / busy,
        flush_ms=quotient((1000 * delays.flushing, delays.flushes) for _, delays in timed),
        is_timed=True,
    )


def estimated_holder(host: HostLoad, samples: Sequence[WaitSample], commits_per_second: float | None) -> HolderTime:
    """Estimate the shares during a queue, without a probe.

    A holder that waits for a CPU goes on showing the wait event in which it last slept. So the kernel's counters give
    those shares, and the wait events only divide what is left.
    """
    queued = sum(application.queued for application in host.applications if application.role == "notifier")
    throttled = host.cpu.throttled
    waiting = max(0, min(1, _CPU_WAITS_UNDER_LOCK * queued) - throttled)
    events = [sample.lock_holder_event or "CPU" for sample in samples if sample.lock_waiters]
    each = (1 - throttled - waiting) / max(1, len(events))
    flushing, standby, running = sum(map(is_wal_flush, events)), events.count(_STANDBY_EVENT), events.count("CPU")
    busy_share = len(events) / max(1, len(samples))
    return HolderTime(
        running=each * running,
        waiting_for_cpu=waiting,
        throttled=throttled,
        flushing=each * flushing,
        waiting_for_standby=each * standby,
        other_waits=each * (len(events) - flushing - standby - running),
        flush_ms=1000 * each * flushing * busy_share / commits_per_second if commits_per_second else None,
        is_timed=False,
    )
