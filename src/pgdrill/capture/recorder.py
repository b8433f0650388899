"""What a collector is."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from pgdrill.postgres.servers.target import Target
from pgdrill.runs.schema import Capture, Notice, Reading, Role
from pgdrill.runs.writer import RunWriter

Found = Iterable[Reading | Notice]
"""Readings and warnings. A reading replaces an earlier collector's of the same type, unless it is `Counts`."""


class Receipt(NamedTuple):
    """A delivery as pgdrill's own clients timed it, in microseconds of Unix time."""

    sender: int
    listener: int
    """The pids of their backends."""
    sent: float
    """When the sender's transaction began."""
    arrived: float


@dataclass
class Recording:
    """What one collector knows of its window. No other collector sees it."""

    target: Target
    writer: RunWriter
    name: str
    capture: Capture
    """By the time of `read`, it has the load, and the readings of collectors earlier in the window."""
    seconds: float
    """About how long the window will be."""
    keep_perf_data: bool = False
    roles: dict[int, Role] = field(default_factory=dict)
    """There by the time of `read`."""
    receipts: Sequence[Receipt] | None = None
    """So are these, if the window asks for them and the load is pgdrill's own."""

    def role(self, pid: int) -> Role:
        return self.roles.get(pid, "other")

    def warn(self, warning_id: str, text: str) -> None:
        self.capture.warnings.append(Notice(warning_id, text))

    def save_raw(self, suffix: str, content: bytes | str) -> None:
        self.writer.save(f"raw/{self.name}.{suffix}", content)


class Collector:
    """Records one window. Each step is taken for all of a window's collectors before the next step begins.

    A step that raises Unavailable takes this collector out, and the others go on.
    """

    tags: ClassVar[tuple[str, ...]]
    """Its keys in `Capture.not_measured`: the tags of its readings."""
    pausable: ClassVar[bool] = False
    """Whether `begin` and `end` may come many times. In between it costs the server nothing, and asks it nothing."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.target = recording.target
        self.resources = contextlib.ExitStack()
        """Closed however the window ends."""

    def launch(self) -> None:
        """Start a tool that is slow to attach, and do not wait for it."""

    def wait_ready(self) -> None:
        """Return when nothing would be missed. A tool that counts from its start is started here, late."""

    def begin(self) -> None:
        """The window opens. Be quick."""

    def check(self) -> None:
        """Raise PgdrillError if the tool has died. This may run in a signal handler."""

    def end(self) -> None:
        """The window has closed. Be quick."""

    def stop(self) -> None:
        """Tell the tool to detach, and do not wait for it."""

    def wait_stopped(self) -> None:
        """Return when the tool no longer slows the server."""

    def read(self) -> Found | None:
        """Return what was found. What is added to `recording` instead is taken too."""
        raise NotImplementedError
