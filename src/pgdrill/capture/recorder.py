"""The interface between the engine and an instrument's recorders."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from pgdrill.postgres.servers.target import Roles, Target
from pgdrill.profiles.profile import Stack
from pgdrill.profiles.readers.folded import write_folded
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Load, Notice, Reading, Role

Recorded = Iterable[Reading | Notice]  # the readings and warnings of one recorder


class Receipt(NamedTuple):
    """A delivery as pgdrill's own clients timed it. Times are microseconds of Unix time."""

    sender: int  # the pid of its backend
    listener: int
    sent: float  # when the sender's transaction began
    arrived: float


@dataclass(frozen=True)
class Setup:
    """What a recorder is told before its window."""

    target: Target
    seconds: float = 0  # about how long the window will be
    keep_perf_data: bool = False
    sample_frequency: int | None = None  # of a profile, in samples a second on each CPU; by default a gentle one


@dataclass(frozen=True)
class ClosedWindow:
    """What a recorder is told after its window, when it is asked for its readings."""

    run: Run
    name: str  # of the measurement
    load: Load | None
    roles: Roles = field(default_factory=dict)
    receipts: Sequence[Receipt] | None = None  # if the window asks for them, and the load is pgdrill's own
    readings: Sequence[Reading] = ()  # of the recorders that come earlier in the window

    def role(self, pid: int) -> Role:
        return self.roles.get(pid, "other")

    def save_raw(self, suffix: str, content: bytes | str) -> None:
        """Keep a tool's own output in the run folder."""
        self.run.write(f"raw/{self.name}.{suffix}", content)

    def read_raw(self, suffix: str) -> str:
        """Return what an earlier recorder of this window has kept."""
        return self.run.file(f"raw/{self.name}.{suffix}").read_text(encoding="utf-8", errors="replace")

    def save_stacks(self, kind: str, stacks: Iterable[tuple[int, Stack, int]]) -> str:
        """Save (pid, stack, nanoseconds) as folded stacks by role. Return the file's path within the run folder."""
        by_role: Counter[Stack] = Counter()
        for pid, stack, nanoseconds in stacks:
            by_role[(self.role(pid), *stack)] += nanoseconds
        path = f"stacks/{self.name}.{kind}.folded"
        self.run.write(path, write_folded(+by_role))
        return path


class Recorder:
    """Records one thing of a running server. The engine takes each step for all recorders before the next step.

    A step that raises Unavailable takes this recorder out, and the others go on.
    """

    tags: tuple[str, ...]  # of its readings; if it fails, `Capture.not_measured` has the reason under each
    pausable: ClassVar[bool] = False  # whether `begin` and `end` may repeat; a pause must cost the server nothing

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.target = setup.target
        self.resources = contextlib.ExitStack()  # The engine closes it, however the window ends.

    def launch(self) -> None:
        """Start a tool that is slow to attach, and do not wait for it."""

    def wait_ready(self) -> None:
        """Return when no event would be missed. A tool that counts from its start is started here, not earlier."""

    def begin(self) -> None:
        """Open the window. This must be quick."""

    def check(self) -> None:
        """Raise PgdrillError if the tool has died. This may run in a signal handler."""

    def end(self) -> None:
        """Close the window. This must be quick."""

    def take_over_probes(self) -> None:
        """Prepare for a quicker `stop`. The server stays paused from here until `release_probes` has returned."""

    def stop(self) -> None:
        """Tell the tool to detach, and do not wait for it."""

    def release_probes(self) -> None:
        """Begin to detach the probes that were taken over."""

    def wait_stopped(self) -> None:
        """Return when the tool no longer slows the server."""

    def read(self, window: ClosedWindow) -> Recorded:
        """Return or yield the readings and warnings. Warnings that were yielded before a failure are kept."""
        raise NotImplementedError
