"""bcc's syscount, as a second opinion on pgdrill's own count of syscalls."""

import re

from pgdrill.collect.collectors.bcc import BccCollector
from pgdrill.errors import Unavailable
from pgdrill.runs.schema import Notice, Syscalls

_TOLERANCE = 0.02
_CALLS_IN_FLIGHT = 2  # for each process: syscount counts a call as it returns, and pgdrill as it is made


class Syscount(BccCollector):
    """It comes after SyscallCounter in a window, and completes that reading."""

    tags = ("syscount",)
    tool = "syscount"
    options = ("-T", "1000")

    def interpret(self, output: str) -> None:
        self.recording.save_raw("syscount.txt", output)
        if "SYSCALL" not in output:
            raise Unavailable("syscount printed no table; pgdrill needs the CO-RE build, from libbpf-tools")
        processes = len({*self.recording.roles, *self.target.pids()})
        for reading in self.recording.capture.readings:
            if isinstance(reading, Syscalls):
                reading.bcc_total = sum(map(int, re.findall(r"^\S.*?\s(\d+)\s*$", output, re.MULTILINE)))
                self.recording.capture.warnings += disagreement(reading, reading.bcc_total, processes, self.early)


def disagreement(ours: Syscalls, theirs: int, processes: int, early: float) -> list[Notice]:
    """rt_sigreturn is left out, because syscount cannot see it return."""
    calls = (count for names in ours.calls.values() for name, count in names.items() if name != "rt_sigreturn")
    expected = sum(calls) + ours.connection_calls
    if abs(theirs - expected) <= expected * (_TOLERANCE + early) + processes * _CALLS_IN_FLIGHT:
        return []
    text = f"bcc's syscount counted {theirs:,} syscalls where pgdrill counted {expected:,}, so both are in doubt."
    return [Notice("bcc-disagrees", f"{text} Check that the server's cgroup holds no other process, and record again.")]
