"""What a run folder stores of waits."""

from collections.abc import Iterator

from msgspec import Struct

from pgdrill.runs.bounds import HEAD_START_SECONDS, MARGIN, duration_limits
from pgdrill.runs.schema import Extent, Histogram, Limit, Reading, Role

BLOCKED = "Client/ClientWrite"  # the wait event of a backend whose client does not read
OBJECT_LOCK_EVENT = "Lock/object"
_CHANCE_FACTOR, _CHANCE_SESSIONS = 2, 2  # by which pg_stat_activity and pg_locks may differ, over many samples


class LockTime(Struct):
    """The seconds of a window, and those that the commit lock spent in each state. Each is measured separately."""

    window: float
    held: float
    handing_on: float
    idle: float


class LockDelays(Struct, kw_only=True):
    """Parts of the seconds for which the commit lock was held or handed on. They do not overlap."""

    queued: float  # The holder had no CPU, or was throttled.
    next_queued: float  # The same for the next holder, within a hand-off.
    flushing: float
    flushes: int
    slept_before_flush: float  # as for a page or an LWLock
    slept_after_flush: float  # as for a synchronous standby
    probes: float  # that the probes themselves took. This alone is within the other parts.


class CommitLock(Reading, kw_only=True, tag="commit-lock"):
    wait: Histogram
    hold: Histogram
    handoff: Histogram | None = None  # from a release until the next holder, which was waiting, runs
    time: LockTime | None = None
    delays: LockDelays | None = None

    def limits(self, extent: Extent) -> Iterator[Limit]:
        yield from duration_limits("waits", self.wait, extent, at_once=extent.processes)
        yield from duration_limits("holds", self.hold, extent, at_once=1)
        yield from duration_limits("hand-offs", self.handoff or Histogram([]), extent, at_once=1)
        if self.time:
            accounted = max(self.time.window, self.time.held + self.time.handing_on + self.time.idle)
            yield "the seconds that it accounts for", accounted, extent.seconds
        if delays := self.delays:
            slept = delays.slept_before_flush + delays.slept_after_flush
            delayed = delays.queued + delays.next_queued + delays.flushing + slept
            yield "the seconds of its holders' delays", delayed, extent.seconds + HEAD_START_SECONDS


class HolderTime(Reading, kw_only=True, tag="lock-holder"):
    busy_seconds: float  # for which the commit lock was held or handed on
    queued_seconds: float  # the part of that in which its holder, or the next, waited behind others for a CPU

    def limits(self, extent: Extent) -> Iterator[Limit]:
        yield "its seconds under the commit lock", max(self.busy_seconds, self.queued_seconds), extent.seconds


class RunQueue(Reading, kw_only=True, tag="run-queue"):
    delay: Histogram

    def limits(self, extent: Extent) -> Iterator[Limit]:
        yield from duration_limits("waits", self.delay, extent, at_once=extent.processes)


class WaitCount(Struct, kw_only=True):
    role: Role
    event: str  # "Lock/object", "IO/WALSync", or "CPU" when not waiting
    sessions: int


class LongWaits(Struct, frozen=True):
    """What pg_stat_lock has counted of locks on objects, of which the commit lock is one."""

    count: int  # of the waits that outlasted deadlock_timeout, and were then granted
    seconds: float  # that they took together
    since: float | None  # the Unix time at which the view was reset
    min_seconds: float  # deadlock_timeout


class ServerCounters(Struct, frozen=True):
    """The server's own totals, since its statistics were reset."""

    timed_checkpoints: int
    requested_checkpoints: int  # for the amount of WAL, or by a command
    connections: int | None  # The oldest release does not count these, or the next.
    full_pages: int | None  # that went into WAL, because a checkpoint had come since their last change
    wal_bytes: int | None  # None on a standby


class WaitSample(Struct, kw_only=True):
    """One sample of pg_stat_activity and pg_locks."""

    at: float  # Unix time
    events: list[WaitCount]
    lock_waiters: int  # sessions waiting for the commit lock
    other_object_waiters: int | None = None  # those that pg_locks showed waiting for any other object
    lock_holder: int | None = None  # its pid
    lock_holder_event: str | None = None
    queue_usage: float | None = None  # a fraction
    next_xid: int | None = None
    aborted_xids: float | None = None  # since the first sample, estimated from some of each sample's new xids
    queue_reads: int | None = None  # of the queue's pages, cumulative; every commit that notifies makes one
    long_waits: LongWaits | None = None
    counters: ServerCounters | None = None

    @property
    def on_objects(self) -> int:
        """Return the number of sessions that pg_stat_activity showed waiting for any object."""
        return sum(count.sessions for count in self.events if count.event == OBJECT_LOCK_EVENT)


def shows_other_objects(on_objects: int, lock_waiters: int) -> bool:
    """Tell whether sums over many samples have more waits for objects than the commit lock explains."""
    return on_objects > (_CHANCE_FACTOR * lock_waiters + _CHANCE_SESSIONS if lock_waiters else 0)


class WaitEvents(Reading, kw_only=True, tag="wait-events"):
    samples: list[WaitSample]

    def __post_init__(self) -> None:
        """Estimate the waits for other objects in older run folders, which have no count of them."""
        old = [sample for sample in self.samples if sample.other_object_waiters is None]
        on_objects = sum(sample.on_objects for sample in old)
        any_other = shows_other_objects(on_objects, sum(sample.lock_waiters for sample in old))
        for sample in old:
            sample.other_object_waiters = max(0, sample.on_objects - sample.lock_waiters) if any_other else 0

    def limits(self, extent: Extent) -> Iterator[Limit]:
        for sample in self.samples:
            yield "the sessions that waited", sample.lock_waiters, extent.processes
            yield "the queue's use", sample.queue_usage or 0, MARGIN
