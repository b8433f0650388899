"""Record windows of a server. `collect`, `attach`, `watch` and `doctor` all record through this."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pgdrill.capture.group import RecorderGroup
from pgdrill.capture.recorder import ClosedWindow, Receipt, Recorder, Setup
from pgdrill.capture.window import Window
from pgdrill.postgres.servers.target import Roles
from pgdrill.runs.bounds import drop_impossible
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, Load
from pgdrill.system.pausing import pauser


class Recording:
    """One window of one server. Pass it to `attached` and to `counting`, and then call `read`."""

    def __init__(self, window: Window, setup: Setup, cell: Cell, run: Run, name: str) -> None:
        self.name, self.target = name, setup.target
        self.group = RecorderGroup(make(setup) for make in window.recorders)
        self.capture = Capture(cell=cell, pass_name=window.pass_name, load=None)
        self._run = run

    def close(self) -> None:
        self.group.close()

    def include(self, group: RecorderGroup, load: Load | None) -> None:
        """Add this window's readings from recorders that stay attached from one window to the next."""
        group.read_into(self.capture, ClosedWindow(self._run, self.name, load))

    def read(self, load: Load | None, roles: Roles, receipts: Sequence[Receipt] | None = None) -> Capture:
        """Return the finished capture. `load` is what the server did while the window was open."""
        self.capture.load = load
        self.group.read_into(self.capture, ClosedWindow(self._run, self.name, load, roles, receipts))
        self.capture.warnings += self.group.failures
        self.close()
        drop_impossible(self.capture, self._run.manifest)
        return self.capture


class AttachSequence:
    """Attach the tools of one set of recordings after those of another.

    The kernel takes up to a second to detach a probe, and uses no CPU for it, so the next set is started meanwhile.
    """

    def __init__(self, *, may_pause_servers: bool = False) -> None:
        """With `may_pause_servers`, which is for pgdrill's own servers, probes detach sooner."""
        self._may_pause_servers = may_pause_servers
        self._finished: Sequence[Recording] = ()

    @contextlib.contextmanager
    def attached(self, recordings: Sequence[Recording]) -> Iterator[None]:
        """Within the block these tools are attached, and no others. Call it from the main thread."""
        _run_step(recordings, lambda recorder: recorder.launch())
        self.stop()
        self.wait_detached()
        _run_step(recordings, lambda recorder: recorder.wait_ready())
        with _watch_tracers(recordings):
            yield
        self._finished = recordings

    def stop(self) -> None:
        """Tell the last set's tools to detach."""
        if self._may_pause_servers:
            _stop_while_paused(self._finished)
        else:
            for recording in self._finished:
                recording.group.stop()

    def wait_detached(self) -> None:
        _run_step(self._finished, lambda recorder: recorder.wait_stopped())
        self._finished = ()


@contextlib.contextmanager
def attached(recordings: Sequence[Recording]) -> Iterator[None]:
    """Within the block the tools are attached, and after it they are gone. Call it from the main thread."""
    sequence = AttachSequence()
    with sequence.attached(recordings):
        yield
    sequence.stop()
    sequence.wait_detached()


@contextlib.contextmanager
def counting(recordings: Sequence[Recording]) -> Iterator[None]:
    """Open the window. All probes share one gate, so all recordings with an attached probe must open together."""
    _run_step(recordings, lambda recorder: recorder.begin())
    start = time.time()
    _toggle_gate()
    yield
    _toggle_gate()
    end = time.time()
    _run_step(recordings, lambda recorder: recorder.end())
    for recording in recordings:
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


def _stop_while_paused(recordings: Sequence[Recording]) -> None:
    """Stop the tools, and leave their probes to be detached together. Until then, the servers must cause no event."""
    with contextlib.ExitStack() as stack:
        for target in (recording.target for recording in recordings):
            stack.enter_context(pauser(target.pids(), [target.cgroup])).pause()
        _run_step(recordings, lambda recorder: recorder.take_over_probes())
        for recording in recordings:
            recording.group.stop()
        _run_step(recordings, lambda recorder: recorder.release_probes())


def _run_step(recordings: Sequence[Recording], step: Callable[[Recorder], None]) -> None:
    for recording in recordings:
        recording.group.run_step(step)


def _toggle_gate() -> None:
    """Start or stop the counting in every probe at the same instant. Call this from the main thread.

    A probe counts between the first and the second time that pgdrill renames itself, here to the name that it has.
    Renaming has a tracepoint of its own, so the gate adds only the test of a flag to any hot path.
    """
    comm = Path("/proc/self/comm")
    comm.write_bytes(comm.read_bytes().rstrip(b"\n"))


@contextlib.contextmanager
def _watch_tracers(recordings: Sequence[Recording]) -> Iterator[None]:
    """Raise as soon as a tracer dies, rather than at the end of a window that may last minutes."""
    checking = False

    def check(*_: object) -> None:
        nonlocal checking
        if not checking:
            checking = True  # After a failure this stays set, so that the next signal cannot interrupt the clean-up.
            for recording in recordings:
                recording.group.check()
            checking = False

    previous = signal.getsignal(signal.SIGCHLD)
    try:
        signal.signal(signal.SIGCHLD, check)
        check()
        yield
        checking = False  # The block may have caught an earlier failure.
        check()
    finally:
        signal.signal(signal.SIGCHLD, previous)
