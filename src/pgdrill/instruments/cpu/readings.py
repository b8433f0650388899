"""What a run folder stores of a profile."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pgdrill.runs.schema import Extent, Limit, Reading

# The frames of a profile under the commit lock that are states and not functions.
HAND_OFF = "lock hand-off"
HOLDER_QUEUED = "holder waiting for a CPU"
NEXT_QUEUED = "next holder waiting for a CPU"  # a part of the hand-off
ASLEEP = "asleep in "  # followed by the function
NOT_SAMPLED = "on a CPU, not sampled"


class Stacks(Reading, kw_only=True):
    path: str  # of folded stacks, from the run folder: `role;root;...;leaf NANOSECONDS`

    @property
    def total_seconds(self) -> float | None:
        """What the stacks in the file must add up to."""
        return None

    def check_files(self, locate: Callable[[str], Path]) -> None:
        locate(self.path).stat()

    def move_files(self, folder: str) -> None:
        self.path = f"{folder}/{self.path}"


class CpuProfile(Stacks, kw_only=True, tag="cpu-profile"):
    samples: int
    lost_samples: int
    sampled_seconds: float
    cpu_seconds: float | None  # by the scheduler's own account, over the same window
    lines: str | None = None  # the same stacks, with `@FILE:LINE` after each function that has debug information

    @property
    def total_seconds(self) -> float:
        return self.sampled_seconds

    def limits(self, extent: Extent) -> Iterator[Limit]:
        cpu_seconds = max(self.sampled_seconds, self.cpu_seconds or 0)
        yield "its seconds of CPU time", cpu_seconds, 2 * extent.seconds * extent.cpus

    def move_files(self, folder: str) -> None:
        super().move_files(folder)
        if self.lines:
            self.lines = f"{folder}/{self.lines}"


class OffCpuProfile(Stacks, kw_only=True, tag="off-cpu-profile"):
    asleep_seconds: float | None = None  # the sum of its stacks

    @property
    def total_seconds(self) -> float | None:
        return self.asleep_seconds

    def limits(self, extent: Extent) -> Iterator[Limit]:
        yield "its seconds asleep", self.asleep_seconds or 0, extent.seconds * extent.processes

    def check_files(self, locate: Callable[[str], Path]) -> None:
        """Also add up the stacks, if the run did not store their sum."""
        super().check_files(locate)
        if self.asleep_seconds is None:
            weights = re.findall(rb" (\d{1,30})$", locate(self.path).read_bytes(), re.MULTILINE)
            self.asleep_seconds = sum(map(int, weights)) / 1e9


class UnderLockProfile(Stacks, kw_only=True, tag="under-lock-profile"):
    """The time for which the commit lock was held or being handed on, without what the probes took of it."""

    seconds: float  # the sum of its stacks
    sample_seconds: float | None  # the CPU time that one sample stands for

    @property
    def total_seconds(self) -> float:
        return self.seconds

    def limits(self, extent: Extent) -> Iterator[Limit]:
        yield "its seconds under the commit lock", self.seconds, extent.seconds
