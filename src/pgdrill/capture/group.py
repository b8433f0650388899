"""Take recorders through their steps together, and go on without those that fail."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace

from pgdrill.capture.recorder import ClosedWindow, Recorder
from pgdrill.capture.tracer import Died, NotAttached
from pgdrill.errors import Unavailable
from pgdrill.runs.schema import Capture, Notice, Reading


class RecorderGroup:
    def __init__(self, recorders: Iterable[Recorder] = ()) -> None:
        self.recorders = list(recorders)  # without those that have failed
        self.not_measured: dict[str, str] = {}
        self.failures: list[Notice] = []  # about the tracers that did not attach, or that died
        self._stopped = False

    def attach(self, recorders: Iterable[Recorder]) -> None:
        """Add recorders to a group that is running already, and return when they are ready."""
        added = list(recorders)
        self.recorders += added
        self.run_step(lambda recorder: recorder.launch(), added)
        self.run_step(lambda recorder: recorder.wait_ready(), added)

    def remove(self, recorder: Recorder) -> None:
        self.recorders.remove(recorder)
        recorder.resources.close()

    def check(self) -> None:
        for recorder in self.recorders:
            recorder.check()

    def stop(self) -> None:
        self.run_step(lambda recorder: recorder.stop())
        self._stopped = True

    def read_into(self, capture: Capture, window: ClosedWindow) -> None:
        """Add the recorders' readings and warnings to the capture, and the reasons for those that failed."""
        readings: list[Reading] = []

        def read(recorder: Recorder) -> None:
            pending: list[Reading] = []  # discarded if the recorder fails
            for item in recorder.read(replace(window, readings=tuple(readings))):
                if isinstance(item, Notice):
                    capture.warnings.append(item)
                else:
                    pending.append(item)
            readings.extend(pending)

        self.run_step(read)
        capture.readings += readings
        capture.not_measured |= self.not_measured

    def close(self) -> None:
        with contextlib.ExitStack() as stack:
            for recorder in self.recorders:
                stack.enter_context(recorder.resources)

    def run_step(self, step: Callable[[Recorder], None], only: list[Recorder] | None = None) -> None:
        """Take one step for each recorder. Remove any recorder that fails, and store the reason."""
        for recorder in [recorder for recorder in self.recorders if only is None or recorder in only]:
            try:
                step(recorder)
            except (Unavailable, Died) as error:
                if isinstance(error, Died) and not self._stopped:
                    raise  # After the window, though, one tracer's death need not cost the readings of the others.
                if isinstance(error, NotAttached | Died):
                    sentence = str(error).partition("\n")[0].rstrip(":") + "."
                    self.failures.append(Notice(error.warning_id, sentence))
                self.not_measured.update(dict.fromkeys(recorder.tags, str(error)))
                self.remove(recorder)
