"""How long the commit lock is waited for, held, and handed on."""

from pgdrill.capture.bpftrace import ProbeCollector
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import Found
from pgdrill.runs.schema import CommitLock, LockTime


class CommitLockTimer(ProbeCollector):
    tags = ("commit-lock",)
    probe = "commit-lock.bt"
    keys_per_process = 2

    def interpret(self, maps: Maps) -> Found:
        """Empty histograms mean that nobody took the lock: a probe that did not attach never gets this far."""
        held, passing, idle = (maps.scalar(f"@{name}_ns") / 1e9 for name in ("held", "passing", "idle"))
        window = (maps.scalar("@closed") - maps.scalar("@opened")) / 1e9
        wait, hold, handoff = map(maps.durations, ("wait", "hold", "handoff"))
        return [CommitLock(wait=wait, hold=hold, handoff=handoff, time=LockTime(window, held, passing, idle))]
