"""What the registry knows of this instrument."""

from pgdrill.capture.window import Window
from pgdrill.instruments.base import Instrument, Pass
from pgdrill.instruments.syscalls.readings import ContextSwitches, SyscallCheck, Syscalls, Wakeups
from pgdrill.instruments.syscalls.recorder import WAKEUPS_WINDOW, SyscallCounter
from pgdrill.instruments.syscalls.summary import SYSCOUNT_RATIO, kill_count_warnings
from pgdrill.instruments.syscalls.syscount import Syscount

# Merging the first two windows would cost a third of the throughput.
_WINDOWS = (
    Window("syscalls", (SyscallCounter,), counts_only=True),
    WAKEUPS_WINDOW,
    Window("syscount", (SyscallCounter, Syscount), brief=True, counts_only=True),
)
_PASS = Pass("syscalls", _WINDOWS, ("bpftrace", "bcc's tools"), live_cost="traces every system call and context switch")
_READINGS = (Syscalls, SyscallCheck, ContextSwitches, Wakeups)
INSTRUMENT = Instrument(_READINGS, passes=(_PASS,), parts=(SYSCOUNT_RATIO,), warnings=kill_count_warnings)
