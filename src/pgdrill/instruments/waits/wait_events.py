"""Wait events during one window, on a session of its own."""

import contextlib

import psycopg

from pgdrill.capture.recorder import ClosedWindow, Recorded, Recorder
from pgdrill.errors import Unavailable
from pgdrill.instruments.waits.readings import WaitEvents
from pgdrill.instruments.waits.sampler import MAX_BUFFERED_SAMPLES, ActivitySampler, SamplerThread
from pgdrill.postgres.servers.guarded_sql import GuardedCursor
from pgdrill.runs.schema import Notice

_SHORTEST_INTERVAL = 0.04


class WaitSampler(Recorder):
    tags = ("wait-events",)

    def launch(self) -> None:
        try:
            session = self.resources.enter_context(contextlib.closing(self.target.connect()))
        except psycopg.Error as error:
            raise Unavailable(f"cannot open a session to sample wait events: {_first_line(error)}") from error
        session.cursor_factory = GuardedCursor
        self._lookout = SamplerThread(
            ActivitySampler(session), max(_SHORTEST_INTERVAL, self.setup.seconds / MAX_BUFFERED_SAMPLES)
        )

    def begin(self) -> None:
        self.resources.enter_context(self._lookout.running())

    def end(self) -> None:
        self._lookout.over.set()

    def read(self, window: ClosedWindow) -> Recorded:
        self.resources.close()  # waits for the last look
        samples, failure = self._lookout.take(window.role), self._lookout.failure
        cause = _first_line(failure) if failure else "the server did not answer in time"
        if not samples:
            raise Unavailable(f"no wait events were sampled: {cause}")
        if failure:
            yield Notice("lost-samples", f"Sampling of wait events stopped after {len(samples)} looks: {cause}")
        yield WaitEvents(samples=samples)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
