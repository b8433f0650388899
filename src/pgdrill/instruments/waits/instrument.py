"""What the registry knows of this instrument."""

from pgdrill.capture.prerequisites import uretprobes_spoil_stacks
from pgdrill.capture.window import Window
from pgdrill.instruments.base import Instrument, Pass
from pgdrill.instruments.cpu.off_cpu import OffCpuProfiler
from pgdrill.instruments.waits.commit_lock import COMMIT_LOCK_WINDOW
from pgdrill.instruments.waits.readings import CommitLock, RunQueue, WaitEvents
from pgdrill.instruments.waits.run_queue import RunQueueTimer
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.instruments.waits.tables import wait_sections
from pgdrill.instruments.waits.wait_events import WaitSampler

_WINDOWS: tuple[Window, ...]
if uretprobes_spoil_stacks():
    _WINDOWS = (Window("waits", (RunQueueTimer, WaitSampler)), Window("off-cpu", (OffCpuProfiler,)))
else:
    _WINDOWS = (Window("waits", (OffCpuProfiler, RunQueueTimer, WaitSampler)),)
_PASS = Pass(
    "waits",
    (COMMIT_LOCK_WINDOW, *_WINDOWS),
    tools=("bpftrace", "addr2line", "flamegraph.pl"),
    live_cost="takes a stack each time that a backend sleeps",
)
INSTRUMENT = Instrument(
    readings=(CommitLock, RunQueue, WaitEvents), passes=(_PASS,), parts=(WAITS,), sections=wait_sections
)
