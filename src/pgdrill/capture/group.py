"""Take recorders through their steps together, and go on without those that fail."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace

from pgdrill.capture.recorder import ClosedWindow, Recorder
from pgdrill.capture.tracer import Died, NotAttached
from pgdrill.errors import Unavailable
from pgdrill.runs.schema import Notice, Reading


class RecorderGroup:
    def __init__(self, recorders: Iterable[Recorder] = ()) -> None:
        self.recorders = list(recorders)
        """Those that are still at work."""
        self.not_measured: dict[str, str] = {}
        self.failures: list[Notice] = []
        """Warnings about the tracers that did not attach, or that died."""
        self._stopped = False

    def attach(self, recorders: Iterable[Recorder]) -> None:
        """Add recorders to a group that is at work already, and return when they are ready."""
        added = list(recorders)
        self.recorders += added
        self._each(lambda recorder: recorder.launch(), added)
        self._each(lambda recorder: recorder.wait_ready(), added)

    def remove(self, recorder: Recorder) -> None:
        self.recorders.remove(recorder)
        recorder.resources.close()

    def launch(self) -> None:
        self._each(lambda recorder: recorder.launch())

    def wait_ready(self) -> None:
        self._each(lambda recorder: recorder.wait_ready())

    def begin(self) -> None:
        self._each(lambda recorder: recorder.begin())

    def check(self) -> None:
        for recorder in self.recorders:
            recorder.check()

    def end(self) -> None:
        self._each(lambda recorder: recorder.end())

    def stop(self) -> None:
        self._each(lambda recorder: recorder.stop())
        self._stopped = True

    def wait_stopped(self) -> None:
        self._each(lambda recorder: recorder.wait_stopped())

    def read(self, window: ClosedWindow) -> tuple[list[Reading], list[Notice]]:
        """Return the readings and warnings of all recorders."""
        readings: list[Reading] = []
        warnings: list[Notice] = []

        def read_recorder(recorder: Recorder) -> None:
            own: list[Reading] = []
            for item in recorder.read(replace(window, readings=tuple(readings))):
                if isinstance(item, Notice):
                    warnings.append(item)
                else:
                    own.append(item)
            readings.extend(own)

        self._each(read_recorder)
        return readings, warnings

    def close(self) -> None:
        with contextlib.ExitStack() as stack:
            for recorder in self.recorders:
                stack.enter_context(recorder.resources)

    def _each(self, step: Callable[[Recorder], None], only: list[Recorder] | None = None) -> None:
        for recorder in [recorder for recorder in self.recorders if only is None or recorder in only]:
            try:
                step(recorder)
            except NotAttached as error:
                self.failures.append(Notice("probe-not-attached", _first_sentence(error)))
                self._drop(recorder, error)
            except Unavailable as error:
                self._drop(recorder, error)
            except Died as error:
                if not self._stopped:
                    raise
                # The window is over, so one tracer's death need not cost the readings of the others.
                self.failures.append(Notice("tracer-died", _first_sentence(error)))
                self._drop(recorder, error)

    def _drop(self, recorder: Recorder, error: Exception) -> None:
        self.not_measured.update(dict.fromkeys(recorder.tags, str(error)))
        self.remove(recorder)


def _first_sentence(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(":") + "."
