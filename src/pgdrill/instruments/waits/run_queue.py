"""How long the server's processes wait for a CPU."""

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded
from pgdrill.instruments.waits.readings import RunQueue


class RunQueueTimer(ProbeRecorder):
    tags = ("run-queue",)
    probe = "run-queue.bt"
    keys_per_process = 2

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        return [RunQueue(delay=maps.durations("delay"))]
