"""Run the CO-RE build of bcc's syscount on the server's cgroup, to check pgdrill's own count of system calls."""

import contextlib
import os
import re
import time
import tty

from pgdrill.capture.prerequisites import bcc_tool, postmaster_of, require_bpf, with_tracefs
from pgdrill.capture.recorder import ClosedWindow, Recorded, Recorder
from pgdrill.capture.tracer import Tracer
from pgdrill.errors import Unavailable
from pgdrill.instruments.syscalls.readings import SyscallCheck, Syscalls
from pgdrill.runs.schema import Notice
from pgdrill.system.process import readable

_TOLERANCE = 0.02
_CALLS_IN_FLIGHT = 2  # for each process: syscount counts a call as it returns, and pgdrill as it is made
_MAX_SILENCE_SECONDS = 60


class Syscount(Recorder):
    """Put this after SyscallCounter in a window. syscount has no gate, so it is started last and stopped first."""

    tags = ("syscount",)
    tool = "syscount"
    _ended = False

    def wait_ready(self) -> None:
        postmaster_of(self.target)
        require_bpf(self.tool)
        if self.target.cgroup is None:
            raise Unavailable(f"{self.tool} is scoped by cgroup; run the server in a cgroup v2 of its own")
        if not (program := bcc_tool(self.tool)):
            raise Unavailable(f"{self.tool} is not installed; install libbpf-tools")
        # The tool writes to a terminal, because to a file its line that it has attached would wait in a buffer.
        self._terminal, tool_end = os.openpty()
        self.resources.callback(os.close, self._terminal)
        try:
            tty.setraw(tool_end)
            self._tracer = Tracer(self.tool, self.resources)
            self._tracer.start(with_tracefs([program, "-c", self.target.cgroup, "-T", "1000"]), stdout=tool_end)
        finally:
            os.close(tool_end)
        self.output = ""
        self._tracer.wait_ready(lambda: self._receive(0.01) and "Tracing" in self.output)
        self._attached_at = time.monotonic()

    def begin(self) -> None:
        self._seconds_early = time.monotonic() - self._attached_at

    def check(self) -> None:
        if not self._ended:
            self._tracer.raise_if_failed()

    def end(self) -> None:
        self._ended = True
        self._tracer.interrupt()
        self._early_share = self._seconds_early / (time.monotonic() - self._attached_at)  # of its counting time

    def wait_stopped(self) -> None:
        while self._receive(_MAX_SILENCE_SECONDS):
            pass
        self._tracer.wait()

    def read(self, window: ClosedWindow) -> Recorded:
        window.save_raw("syscount.txt", self.output)
        if "SYSCALL" not in self.output:
            raise Unavailable("syscount printed no table; pgdrill needs the CO-RE build, from libbpf-tools")
        syscalls = next((reading for reading in window.readings if isinstance(reading, Syscalls)), None)
        if syscalls is None:
            raise Unavailable("there is no count of pgdrill's own to check it against")
        sigreturns = sum(calls.get("rt_sigreturn", 0) for calls in syscalls.calls.values())  # syscount cannot see them
        check = SyscallCheck(
            pgdrill=syscalls.event_count() - sigreturns + syscalls.connection_calls,
            bcc=sum(map(int, re.findall(r"^\S.*?\s(\d+)\s*$", self.output, re.MULTILINE))),
        )
        yield check

        in_flight = len({*window.roles, *self.target.pids()}) * _CALLS_IN_FLIGHT
        tolerance = _TOLERANCE + self._early_share
        if check.bcc > check.pgdrill and window.load and window.load.notifications:
            # A slow load comes in bursts, so however short an edge of the window is, a whole NOTIFY can fall into it.
            tolerance += 2 / max(window.load.notifications, 2)
        if abs(check.bcc - check.pgdrill) > check.pgdrill * tolerance + in_flight:
            yield Notice(
                "bcc-disagrees",
                f"bcc's syscount counted {check.bcc:,} syscalls where pgdrill counted {check.pgdrill:,}, so both are "
                "in doubt. Check that the server's cgroup holds no other process, and record again.",
            )

    def _receive(self, timeout: float) -> bool:
        with contextlib.suppress(OSError):  # EIO is a terminal's end of file
            if readable(self._terminal, timeout) and (data := os.read(self._terminal, 1 << 16)):
                self.output += data.decode(errors="replace")
                return True
        return False
