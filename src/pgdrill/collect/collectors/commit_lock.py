"""How long the commit lock is waited for, and held."""

from pgdrill.collect.collectors.bpftrace import ProbeCollector
from pgdrill.collect.collectors.probe_output import Maps
from pgdrill.runs.schema import CommitLock, Histogram


class CommitLockTimer(ProbeCollector):
    tags = ("commit-lock",)
    probe = "commit-lock.bt"

    def interpret(self, maps: Maps) -> None:
        """Empty histograms mean that nobody took the lock: a probe that did not attach never gets this far."""
        wait, hold = (
            Histogram(maps.buckets(f"@{name}_us"), maps.scalar(f"@{name}_total_ns") / 1000) for name in ("wait", "hold")
        )
        self.recording.capture.readings.append(CommitLock(wait=wait, hold=hold))
