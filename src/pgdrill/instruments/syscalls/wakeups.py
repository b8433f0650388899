"""How many of the listeners' wake-ups found nothing to deliver."""

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded
from pgdrill.capture.window import Window
from pgdrill.errors import Unavailable
from pgdrill.instruments.syscalls.readings import Wakeups


class WakeupCounter(ProbeRecorder):
    tags = ("wakeups",)
    probe = "wakeups.bt"
    keys_per_process = 2

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        load = window.load
        if load and load.clients_listen and not load.round_trips:
            raise Unavailable("pgbench's own sessions listen, and a wasted wake-up does not show among their queries")
        useful, wasted = (
            sum(count for (pid,), count in maps.counts(name).items() if window.role(pid) == "listener")
            for name in ("@useful", "@wasted")
        )
        return [Wakeups(total=useful + wasted, wasted=wasted)]


WAKEUPS_WINDOW = Window("wakeups", (WakeupCounter,), counts_only=True)
