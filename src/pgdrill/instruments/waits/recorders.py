"""The recorders of the commit lock's times, of waits for a CPU, and of wait events."""

import contextlib
from collections.abc import Sequence

import psycopg

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.probe_output import Maps, read_maps
from pgdrill.capture.recorder import ClosedWindow, Recorded, Recorder
from pgdrill.capture.window import Window
from pgdrill.errors import Unavailable
from pgdrill.instruments.waits.readings import CommitLock, LockDelays, LockTime, RunQueue, WaitEvents
from pgdrill.instruments.waits.sampler import MAX_BUFFERED_SAMPLES, ActivitySampler, SamplerThread
from pgdrill.postgres.servers.guarded_sql import GuardedCursor
from pgdrill.runs.schema import Notice

_MIN_INTERVAL_SECONDS = 0.04


class CommitLockTimer(ProbeRecorder):
    tags = ("commit-lock",)
    probe = "commit-lock.bt"
    keys_per_process = 1
    new_backends = 1024  # A backend has keys only while it holds or awaits the lock.

    def saw_a_hold(self) -> bool:
        """Ask this only once the probe has been detached."""
        return read_maps(self._output()).scalar("@held_ns") > 0

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        """Empty histograms mean that nobody took the lock: a probe that did not attach never gets this far."""
        held, passing, idle = (maps.scalar(f"@{name}_ns") / 1e9 for name in ("held", "passing", "idle"))
        seconds = (maps.scalar("@closed") - maps.scalar("@opened")) / 1e9
        wait, hold, handoff = map(maps.durations, ("wait", "hold", "handoff"))
        slept = maps.counts("@slept_ns")
        delays = LockDelays(
            queued=maps.scalar("@queued_ns") / 1e9,
            next_queued=maps.scalar("@passing_queued_ns") / 1e9,
            flushing=maps.scalar("@flush_ns") / 1e9,
            flushes=maps.scalar("@flushes"),
            slept_before_flush=slept.get((0,), 0) / 1e9,
            slept_after_flush=slept.get((1,), 0) / 1e9,
            probes=maps.scalar("@probes_ns") / 1e9,
        )
        time = LockTime(seconds, held, passing, idle)
        return [CommitLock(wait=wait, hold=hold, handoff=handoff, time=time, delays=delays)]


COMMIT_LOCK_WINDOW = Window("commit-lock", (CommitLockTimer,), alone=True)


def is_lock_unused(earlier: Sequence[Recorder]) -> bool:
    return any(isinstance(recorder, CommitLockTimer) and not recorder.saw_a_hold() for recorder in earlier)


class RunQueueTimer(ProbeRecorder):
    tags = ("run-queue",)
    probe = "run-queue.bt"
    keys_per_process = 2

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        return [RunQueue(delay=maps.durations("delay"))]


class WaitSampler(Recorder):
    """Samples wait events during one window, on a session of its own."""

    tags = ("wait-events",)

    def launch(self) -> None:
        try:
            session = self.resources.enter_context(contextlib.closing(self.target.connect()))
        except psycopg.Error as error:
            raise Unavailable(f"cannot open a session to sample wait events: {_first_line(error)}") from error
        session.cursor_factory = GuardedCursor
        interval = max(_MIN_INTERVAL_SECONDS, self.setup.seconds / MAX_BUFFERED_SAMPLES)
        self._thread = SamplerThread(ActivitySampler(session), interval)

    def begin(self) -> None:
        self.resources.enter_context(self._thread.running())

    def end(self) -> None:
        self._thread.stopped.set()

    def read(self, window: ClosedWindow) -> Recorded:
        self.resources.close()  # waits for the last sample
        samples, failure = self._thread.drain(window.role), self._thread.failure
        cause = _first_line(failure) if failure else "the server did not answer in time"
        if not samples:
            raise Unavailable(f"no wait events were sampled: {cause}")
        if failure:
            yield Notice("lost-samples", f"Sampling of wait events stopped after {len(samples)} samples: {cause}")
        yield WaitEvents(samples=samples)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
