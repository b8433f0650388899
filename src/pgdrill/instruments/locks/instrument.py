"""What the registry knows of this instrument."""

from pgdrill.capture.window import Window
from pgdrill.instruments.base import Instrument, Pass
from pgdrill.instruments.locks.readings import LWLocks, LWLockWaits
from pgdrill.instruments.locks.recorder import LWLockTimer, LWLockWaitTimer
from pgdrill.instruments.locks.summary import LOCKS, lock_gaps
from pgdrill.instruments.locks.tables import lock_sections
from pgdrill.instruments.waits.recorders import COMMIT_LOCK_WINDOW

_WINDOWS = (
    COMMIT_LOCK_WINDOW,
    Window("lwlock-waits", (LWLockWaitTimer,), alone=True),
    Window("lwlocks", (LWLockTimer,)),
)
_PASS = Pass("locks", _WINDOWS, tools=("bpftrace", "addr2line"), live_cost="stops at every LWLock")
INSTRUMENT = Instrument(
    readings=(LWLocks, LWLockWaits), passes=(_PASS,), parts=(LOCKS,), gaps=lock_gaps, sections=lock_sections
)
