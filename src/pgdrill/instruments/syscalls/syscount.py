"""bcc's syscount, as a second opinion on pgdrill's own count of syscalls."""

import re

from pgdrill.capture.bcc import BccRecorder
from pgdrill.capture.recorder import ClosedWindow, Recorded
from pgdrill.errors import Unavailable
from pgdrill.instruments.syscalls.readings import SyscallCheck, Syscalls
from pgdrill.runs.schema import Notice

_TOLERANCE = 0.02
_CALLS_IN_FLIGHT = 2  # for each process: syscount counts a call as it returns, and pgdrill as it is made


class Syscount(BccRecorder):
    """It comes after SyscallCounter in a window, and checks that reading."""

    tags = ("syscount",)
    tool = "syscount"
    options = ("-T", "1000")

    def interpret(self, output: str, window: ClosedWindow) -> Recorded:
        window.save_raw("syscount.txt", output)
        if "SYSCALL" not in output:
            raise Unavailable("syscount printed no table; pgdrill needs the CO-RE build, from libbpf-tools")
        readings = window.readings
        ours = next((reading for reading in readings if isinstance(reading, Syscalls)), None)
        if ours is None:
            raise Unavailable("there is no count of pgdrill's own to check it against")
        # syscount cannot see rt_sigreturn return.
        calls = (count for names in ours.calls.values() for name, count in names.items() if name != "rt_sigreturn")
        check = SyscallCheck(
            pgdrill=sum(calls) + ours.connection_calls,
            bcc=sum(map(int, re.findall(r"^\S.*?\s(\d+)\s*$", output, re.MULTILINE))),
        )
        yield check

        in_flight = len({*window.roles, *self.target.pids()}) * _CALLS_IN_FLIGHT
        # A slow load comes in lumps, so however short an edge of the window is, a whole NOTIFY can fall into it.
        load = window.load
        edges = self.early + (2 / max(load.notifications, 2) if load and load.notifications else 0)
        excess = check.bcc - check.pgdrill
        if abs(excess) > check.pgdrill * (_TOLERANCE + (edges if excess > 0 else self.early)) + in_flight:
            yield Notice(
                "bcc-disagrees",
                f"bcc's syscount counted {check.bcc:,} syscalls where pgdrill counted {check.pgdrill:,}, so both are "
                "in doubt. Check that the server's cgroup holds no other process, and record again.",
            )
