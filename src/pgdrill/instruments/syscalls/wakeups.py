"""How many of the listeners' wake-ups found nothing to deliver."""

from pgdrill.capture.bpftrace import ProbeCollector
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import Found
from pgdrill.errors import Unavailable
from pgdrill.runs.schema import Wakeups


class WakeupCounter(ProbeCollector):
    tags = ("wakeups",)
    probe = "wakeups.bt"
    keys_per_process = 2

    def interpret(self, maps: Maps) -> Found:
        load = self.recording.capture.load
        if load and load.clients_listen and not load.round_trips:
            raise Unavailable("pgbench's own sessions listen, and a wasted wake-up does not show among their queries")
        useful, wasted = (
            sum(count for (pid,), count in maps.counts(name).items() if self.recording.role(pid) == "listener")
            for name in ("@useful", "@wasted")
        )
        return [Wakeups(total=useful + wasted, wasted=wasted)]
