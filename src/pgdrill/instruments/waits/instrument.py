"""What the registry knows of this instrument."""

from pgdrill.capture.prerequisites import uretprobes_spoil_stacks
from pgdrill.capture.window import Window
from pgdrill.instruments.base import Instrument, Pass
from pgdrill.instruments.cpu.off_cpu import OffCpuProfiler
from pgdrill.instruments.waits.holder import HolderProfiler, HolderTimer
from pgdrill.instruments.waits.readings import CommitLock, HolderTime, RunQueue, WaitEvents
from pgdrill.instruments.waits.recorders import COMMIT_LOCK_WINDOW, RunQueueTimer, WaitSampler, is_lock_unused
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.instruments.waits.tables import wait_sections

_WINDOWS = [COMMIT_LOCK_WINDOW]
if uretprobes_spoil_stacks():
    _WINDOWS += [Window("waits", (RunQueueTimer, WaitSampler)), Window("off-cpu", (OffCpuProfiler,))]
else:
    _WINDOWS += [Window("waits", (OffCpuProfiler, RunQueueTimer, WaitSampler))]
# Another window comes between the commit lock's two, so the first probe has exited by the time that this one starts.
_WINDOWS += [Window("lock-holder", (HolderTimer, HolderProfiler), length=1.5, alone=True, is_needless=is_lock_unused)]
_TOOLS = ("bpftrace", "perf", "addr2line", "flamegraph.pl")
_PASS = Pass("waits", tuple(_WINDOWS), _TOOLS, live_cost="takes a stack each time that a backend sleeps")
_READINGS = (CommitLock, HolderTime, RunQueue, WaitEvents)
INSTRUMENT = Instrument(readings=_READINGS, passes=(_PASS,), parts=(WAITS,), sections=wait_sections)
