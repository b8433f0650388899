"""How long the commit lock is waited for, and held."""

from pgdrill.collect.collectors.bpftrace import ProbeCollector
from pgdrill.collect.collectors.probe_output import Maps
from pgdrill.runs.schema import CommitLock


class CommitLockTimer(ProbeCollector):
    tags = ("commit-lock",)
    probe = "commit-lock.bt"
    keys_per_process = 2

    def interpret(self, maps: Maps) -> None:
        """Empty histograms mean that nobody took the lock: a probe that did not attach never gets this far."""
        self.recording.capture.readings.append(CommitLock(wait=maps.durations("wait"), hold=maps.durations("hold")))
