"""Record windows of a server. `collect`, `attach`, `watch` and `doctor` all record through this."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator, Sequence

from pgdrill.capture import gate
from pgdrill.capture.group import RecorderGroup
from pgdrill.capture.recorder import ClosedWindow, Receipt, Setup
from pgdrill.capture.window import Window
from pgdrill.postgres.servers.target import Roles
from pgdrill.runs.bounds import drop_impossible
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, Load


class Recording:
    """One window of one server. `attached` and `counting` drive it, and `read` ends it."""

    def __init__(self, window: Window, setup: Setup, cell: Cell, run: Run, name: str) -> None:
        self.name = name
        self.group = RecorderGroup(make(setup) for make in window.recorders)
        self.capture = Capture(cell=cell, pass_name=window.pass_name, load=None)
        self._run = run

    def close(self) -> None:
        self.group.close()

    def include(self, group: RecorderGroup, load: Load | None) -> None:
        """Add what other recorders saw of this window. They stay attached from one window to the next."""
        self._add(group, ClosedWindow(self._run, self.name, load))

    def read(self, load: Load | None, roles: Roles, receipts: Sequence[Receipt] | None = None) -> Capture:
        """Return the finished capture. `load` is what the server did while the window was open."""
        self.capture.load = load
        self._add(self.group, ClosedWindow(self._run, self.name, load, roles, receipts))
        self.capture.warnings += self.group.failures
        self.close()
        drop_impossible(self.capture, self._run.manifest)
        return self.capture

    def _add(self, group: RecorderGroup, window: ClosedWindow) -> None:
        readings, warnings = group.read(window)
        self.capture.readings += readings
        self.capture.warnings += warnings
        self.capture.not_measured |= group.not_measured


class AttachSequence:
    """Attaches the tools of one set of recordings after another.

    The kernel takes up to a second to detach a probe, and uses no CPU for it, so the next set is started meanwhile.
    """

    def __init__(self) -> None:
        self._detaching: Sequence[Recording] = ()

    @contextlib.contextmanager
    def attached(self, recordings: Sequence[Recording]) -> Iterator[None]:
        """Within the block these tools are attached, and no others. Call it from the main thread."""
        for recording in recordings:
            recording.group.launch()
        self.wait_detached()
        for recording in recordings:
            recording.group.wait_ready()
        with _watched(recordings):
            yield
        for recording in recordings:
            recording.group.stop()
        self._detaching = recordings

    def wait_detached(self) -> None:
        for recording in self._detaching:
            recording.group.wait_stopped()
        self._detaching = ()


@contextlib.contextmanager
def attached(recordings: Sequence[Recording]) -> Iterator[None]:
    """Within the block the tools are attached, and after it they are gone. Call it from the main thread."""
    sequence = AttachSequence()
    with sequence.attached(recordings):
        yield
    sequence.wait_detached()


@contextlib.contextmanager
def counting(recordings: Sequence[Recording]) -> Iterator[None]:
    """Open the window. All probes share one gate, so all recordings with an attached probe must open together."""
    for recording in recordings:
        recording.group.begin()
    start = time.time()
    gate.toggle()
    yield
    gate.toggle()
    end = time.time()
    for recording in recordings:
        recording.group.end()
        recording.capture.start, recording.capture.end = recording.capture.start or start, end


def record(recording: Recording, run_load: Callable[[], tuple[Load, Roles]]) -> Capture:
    """Record a whole window while `run_load` runs. If no recorder works on this host, `run_load` is not called."""
    load: Load | None = None
    roles: Roles = {}
    with contextlib.closing(recording):
        with attached([recording]):
            if recording.group.recorders:
                with counting([recording]):
                    load, roles = run_load()
        return recording.read(load, roles)


@contextlib.contextmanager
def _watched(recordings: Sequence[Recording]) -> Iterator[None]:
    """Raise as soon as a tracer dies, rather than at the end of a window that may last minutes."""

    def check() -> None:
        for recording in recordings:
            recording.group.check()

    checking = False

    def check_unless_checking(*_: object) -> None:
        """After a failure the flag stays set, so that the next signal cannot interrupt the clean-up."""
        nonlocal checking
        if not checking:
            checking = True
            check()
            checking = False

    previous = signal.getsignal(signal.SIGCHLD)
    try:
        signal.signal(signal.SIGCHLD, check_unless_checking)
        check_unless_checking()
        yield
        check()
    finally:
        signal.signal(signal.SIGCHLD, previous)
