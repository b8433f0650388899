"""How long the server's processes wait for a CPU."""

from pgdrill.capture.bpftrace import ProbeCollector
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import Found
from pgdrill.runs.schema import RunQueue


class RunQueueTimer(ProbeCollector):
    tags = ("run-queue",)
    probe = "run-queue.bt"
    keys_per_process = 2

    def interpret(self, maps: Maps) -> Found:
        return [RunQueue(delay=maps.durations("delay"))]
