"""A server while it was in trouble: during the pile-ups at the commit lock, or else over the whole run."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pgdrill.instruments.host.totals import HostLoad, host_load, host_samples
from pgdrill.instruments.result import Severity
from pgdrill.instruments.waits.readings import CommitLock, WaitSample
from pgdrill.live.activity.holder import HolderTime, estimated_holder, timed_holder
from pgdrill.live.activity.traffic import xid_rate
from pgdrill.live.activity.view import Pileup, ServerActivity
from pgdrill.live.activity.workload import Statement, Workload, statements, workload
from pgdrill.runs.schema import Capture

_CRITICAL_WAITERS, _CRITICAL_SECONDS = 10, 5
_FULL_CPUS = 0.85  # of their time, busy or stolen
_MIN_STARVED, _MIN_STARVED_PER_CPU = 8, 2  # the server's processes that wait for a CPU, on average
_MIN_TAKEN = 0.3  # of the CPUs' time, by whoever is blamed
_MIN_STEAL = 0.3  # of the time that the machine wanted to run
_MIN_CLIENTS_RATIO = 2  # of the local clients' CPU time to the server's, before they count as a neighbour
_SLOW_FLUSH_MS = 2
WRITES_PER_FLUSH = 4  # at most, with the file system's journal
_RATE_SAMPLES, _MAX_RATE_RATIO = 4, 3
_FULL_DISK_LIMIT = 0.85  # of a cgroup's limit

CpuTaker = Literal["hypervisor", "programs", "server"]


@dataclass(frozen=True)
class Strain:
    pileups: list[Pileup]
    samples: list[WaitSample]
    host: HostLoad | None
    workload: Workload | None
    statements: list[Statement]
    holder: HolderTime | None  # during the pile-ups; None without any, or with SQL alone
    commit_delay_ms: float
    is_partial: bool = False  # whether the run has samples from outside its pile-ups

    @property
    def span(self) -> tuple[float | None, float | None]:
        return (self.samples[0].at, self.samples[-1].at) if self.samples else (None, None)

    @property
    def severity(self) -> Severity:
        """How severe a finding is that explains this."""
        is_critical = any(
            pileup.waiters >= _CRITICAL_WAITERS and pileup.end - pileup.start >= _CRITICAL_SECONDS
            for pileup in self.pileups
        )
        return "critical" if is_critical else "warning"

    @property
    def waiters(self) -> float:
        return statistics.fmean(sample.lock_waiters for sample in self.samples) if self.samples else 0

    @property
    def delay(self) -> str | None:
        """The name of the largest part of the holder's time, if sessions queued and that is known."""
        return self.holder.largest if self.holder else None

    @property
    def cpu_taker(self) -> CpuTaker | None:
        """Who has the CPUs, if the server suffers for want of them."""
        if not self.host or self.delay == "throttled":
            return None
        cpu = self.host.cpu
        is_starved = cpu.queued * (1 - cpu.throttled) >= max(_MIN_STARVED, _MIN_STARVED_PER_CPU * cpu.cpus)
        if (self.pileups or is_starved) and cpu.steal >= _MIN_STEAL * max(cpu.busy + cpu.steal, 1):
            return "hypervisor"
        is_harmed = self.delay == "waiting_for_cpu" or is_starved
        if not is_harmed or cpu.busy + cpu.steal < _FULL_CPUS * cpu.cpus:
            return None
        is_outdone = cpu.other_programs > cpu.server or cpu.clients > _MIN_CLIENTS_RATIO * cpu.server
        if (cpu.other_programs + cpu.clients if is_outdone else cpu.server) < _MIN_TAKEN * cpu.cpus:
            return None  # On a small host, pgdrill's own start can fill the CPUs.
        return "programs" if is_outdone else "server"

    @property
    def is_at_disk_limit(self) -> bool:
        disk = self.host.disk if self.host else None
        return bool(disk and disk.limit and disk.limit.used >= _FULL_DISK_LIMIT)

    @property
    def is_flush_delayed(self) -> bool:
        """Whether a flush takes about as long as commit_delay, and the disk does not explain that.

        The setting alone proves nothing: it applies only while commit_siblings other transactions are running.
        """
        if not (self.holder and self.host) or self.is_at_disk_limit:
            return False
        flush_ms, write_ms = self.holder.flush_ms or 0, self.host.disk.write_ms if self.host.disk else None
        is_disk_quick = WRITES_PER_FLUSH * (write_ms or 0) < flush_ms
        return is_disk_quick and self.commit_delay_ms / 2 < flush_ms < 2 * self.commit_delay_ms

    @property
    def has_slow_flush(self) -> bool:
        """Whether the holder mostly flushes, and either the disk is slow or a limit holds the server's writes back."""
        if not (self.holder and self.host and self.delay == "flushing") or self.is_flush_delayed:
            return False
        if self.is_at_disk_limit:
            return True
        disk = self.host.disk
        # A flush that was not timed may have been long for want of a CPU, so then the disk's own figure must agree.
        is_confirmed = self.holder.is_timed or (disk is not None and (disk.write_ms or 0) >= _SLOW_FLUSH_MS / 2)
        return is_confirmed and (self.holder.flush_ms or 0) >= _SLOW_FLUSH_MS


def find_strain(
    captures: Sequence[Capture], samples: Sequence[WaitSample], view: ServerActivity, settings: Mapping[str, str]
) -> Strain:
    commit_delay = settings.get("commit_delay", "")
    delay_ms = int(commit_delay) / 1000 if commit_delay.isdecimal() else 0
    if not view.pileups:
        return Strain([], list(samples), view.host, view.workload, view.statements, None, delay_ms)

    def overlaps(start: float | None, end: float | None) -> bool:
        return any((start or 0) <= pileup.end and pileup.start <= (end or 0) for pileup in view.pileups)

    queued = [sample for sample in samples if overlaps(sample.at, sample.at)]
    windows = [capture for capture in captures if overlaps(capture.start, capture.end)]
    # Where a pile-up has only just begun, a sample that is mostly from before it would hide the cause.
    touching = [sample for sample in host_samples(captures) if overlaps(sample.start, sample.start + sample.seconds)]
    within = [sample for sample in touching if overlaps(sample.start, sample.start)]
    host = host_load(within or touching)
    holder = None
    if host:
        commits_per_second = _usual_commit_rate(queued)
        typical = [window for window in windows if _ran_at(commits_per_second, window, queued)]
        locks = [lock for window in typical for lock in window.readings_of(CommitLock) if _was_busy(lock)]
        holder = timed_holder(locks, host.cpu.throttled, samples) or estimated_holder(host, queued, commits_per_second)
    # The counters are read less often than the sessions, and a backend reports to them up to a second late.
    during = [sample for sample in samples if overlaps(sample.at - 2, sample.at + 1)]
    work, is_partial = workload(during) or view.workload, len(queued) < len(samples)
    return Strain(view.pileups, queued, host, work, statements(windows), holder, delay_ms, is_partial)


def _usual_commit_rate(samples: Sequence[WaitSample]) -> float | None:
    """Return the median of the rates over a few samples, which a short change of pace does not move."""
    rates = (xid_rate(samples[index : index + _RATE_SAMPLES]) for index in range(len(samples)))
    return statistics.median(known) if (known := [rate for rate in rates if rate is not None]) else None


def _ran_at(commits_per_second: float | None, window: Capture, samples: Sequence[WaitSample]) -> bool:
    """When a cause has gone, the backlog keeps up the queue at a far higher rate. That time tells nothing of it."""
    start, end = window.start or 0, window.end or 0
    rate = xid_rate([sample for sample in samples if start - 0.5 <= sample.at <= end + 0.5])
    return not (rate and commits_per_second) or 1 / _MAX_RATE_RATIO <= rate / commits_per_second <= _MAX_RATE_RATIO


def _was_busy(lock: CommitLock) -> bool:
    """A pile-up may have ended early in the window, or begun late."""
    return lock.time is not None and lock.time.idle < lock.time.window / 2
