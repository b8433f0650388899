"""What a run folder stores of system calls, context switches and wake-ups."""

from collections.abc import Iterator
from typing import ClassVar

from pgdrill.runs.schema import Extent, Limit, Reading, Role


class Syscalls(Reading, kw_only=True, tag="syscalls"):
    calls: dict[Role, dict[str, int]]
    connection_calls: int = 0  # made while a backend started or exited, and left out of `calls`

    def event_count(self) -> int:
        return sum(sum(calls.values()) for calls in self.calls.values())


class SyscallCheck(Reading, kw_only=True, tag="syscount"):
    """Every syscall of one brief window, less rt_sigreturn, counted twice."""

    is_cross_check: ClassVar[bool] = True
    pgdrill: int
    bcc: int


class ContextSwitches(Reading, kw_only=True, tag="context-switches"):
    voluntary: dict[Role, int]
    forced: dict[Role, int]

    def event_count(self) -> int:
        return sum(self.voluntary.values()) + sum(self.forced.values())


class Wakeups(Reading, kw_only=True, tag="wakeups"):
    """How often a signalled listener read the queue."""

    total: int
    wasted: int  # those in which it had nothing to deliver
    notifier_sends: int | None = None  # to their clients, by the notifiers that outlasted the window

    def limits(self, extent: Extent) -> Iterator[Limit]:
        yield "its wasted wake-ups", self.wasted, self.total

    def event_count(self) -> int:
        return self.total
