"""Run one of bcc's CO-RE tools, scoped to the server's cgroup, as a recorder."""

import contextlib
import os
import time
import tty
from typing import ClassVar

from pgdrill.capture.prerequisites import bcc_tool, postmaster_of, require_bpf, with_tracefs
from pgdrill.capture.recorder import ClosedWindow, Recorded, Recorder
from pgdrill.capture.tracer import Tracer
from pgdrill.errors import Unavailable
from pgdrill.system.process import readable

_SILENCE_SECONDS = 60


class BccRecorder(Recorder):
    """These tools have no gate and count from start to stop, so they are started last and stopped first."""

    tool: ClassVar[str]
    options: ClassVar[tuple[str, ...]]
    _ended = False

    def interpret(self, output: str, window: ClosedWindow) -> Recorded:
        raise NotImplementedError

    def wait_ready(self) -> None:
        postmaster_of(self.target)
        require_bpf(self.tool)
        if self.target.cgroup is None:
            raise Unavailable(f"{self.tool} is scoped by cgroup; run the server in a cgroup v2 of its own")
        if not (program := bcc_tool(self.tool)):
            raise Unavailable(f"{self.tool} is not installed; install libbpf-tools")
        # It says that it has attached only to a terminal: to a file, the line would wait in a buffer.
        self._terminal, theirs = os.openpty()
        self.resources.callback(os.close, self._terminal)
        try:
            tty.setraw(theirs)
            self._tracer = Tracer(self.tool, self.resources)
            self._tracer.start(with_tracefs([program, "-c", self.target.cgroup, *self.options]), stdout=theirs)
        finally:
            os.close(theirs)
        self._output = bytearray()
        self._tracer.wait_ready(lambda: self._receive(0.01) and b"Tracing" in self._output)
        self._attached = time.monotonic()

    def begin(self) -> None:
        self._opened = time.monotonic()

    def check(self) -> None:
        if not self._ended:
            self._tracer.raise_if_failed()

    def end(self) -> None:
        self._ended = True
        self._tracer.interrupt()
        self.early = (self._opened - self._attached) / (time.monotonic() - self._attached)
        """The share of its counting time that came before the window."""

    def wait_stopped(self) -> None:
        while self._receive(_SILENCE_SECONDS):
            pass
        self._tracer.wait()

    def read(self, window: ClosedWindow) -> Recorded:
        return self.interpret(self._output.decode(errors="replace"), window)

    def _receive(self, timeout: float) -> bool:
        with contextlib.suppress(OSError):  # EIO is a terminal's end of file
            if readable(self._terminal, timeout) and (data := os.read(self._terminal, 1 << 16)):
                self._output += data
                return True
        return False
