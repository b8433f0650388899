"""How long the commit lock is waited for, held, and handed on."""

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded
from pgdrill.capture.window import Window
from pgdrill.instruments.waits.readings import CommitLock, LockTime


class CommitLockTimer(ProbeRecorder):
    tags = ("commit-lock",)
    probe = "commit-lock.bt"
    keys_per_process = 2

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        """Empty histograms mean that nobody took the lock: a probe that did not attach never gets this far."""
        held, passing, idle = (maps.scalar(f"@{name}_ns") / 1e9 for name in ("held", "passing", "idle"))
        seconds = (maps.scalar("@closed") - maps.scalar("@opened")) / 1e9
        wait, hold, handoff = map(maps.durations, ("wait", "hold", "handoff"))
        return [CommitLock(wait=wait, hold=hold, handoff=handoff, time=LockTime(seconds, held, passing, idle))]


COMMIT_LOCK_WINDOW = Window("commit-lock", (CommitLockTimer,), alone=True)
