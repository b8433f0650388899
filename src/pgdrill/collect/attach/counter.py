"""Count NOTIFY on a server whose clients are not ours to ask."""

from typing import NamedTuple

from pgdrill.collect.collectors.bpftrace import ProbeCollector
from pgdrill.collect.collectors.probe_output import read_maps
from pgdrill.collect.collectors.tracer import Died
from pgdrill.system.process import wait_until

_REPORT_SECONDS = 30
_END = "End of window."


class Tally(NamedTuple):
    calls: int
    notifiers: set[int]
    new_listeners: set[int]


class NotifyCounter(ProbeCollector):
    """One tracer serves every window of a run, because starting bpftrace costs more than this probe does."""

    tags = ("notifications",)
    probe = "notifies.bt"
    keys_per_process = 4
    _taken = 0

    def take(self) -> Tally:
        """What the window that has just closed held."""

        def reported() -> bool:
            self.check()
            return _END in self._output()[self._taken :]

        if not wait_until(reported, _REPORT_SECONDS):
            raise Died(f"{self._tracer.name} wrote nothing within {_REPORT_SECONDS} s; is the disk full?")
        text = self._output()[self._taken :].partition(_END)[0]
        self._taken += len(text) + len(_END)
        maps = read_maps(text)
        notifiers, listeners = ({pid for (pid,) in maps.counts(name)} for name in ("@notifies", "@listens"))
        return Tally(maps.scalar("@all_notifies"), notifiers, listeners)
