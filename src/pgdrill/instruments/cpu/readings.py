"""What a run folder stores of a profile."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pgdrill.runs.schema import Extent, Limit, Reading


class Stacks(Reading, kw_only=True):
    path: str  # of folded stacks, from the run folder: `role;root;...;leaf NANOSECONDS`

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

    def limits(self, extent: Extent) -> Iterator[Limit]:
        cpu_seconds = max(self.sampled_seconds, self.cpu_seconds or 0)
        yield "its seconds of CPU time", cpu_seconds, 2 * extent.seconds * extent.cpus

    def move_files(self, folder: str) -> None:
        super().move_files(folder)
        if self.lines:
            self.lines = f"{folder}/{self.lines}"


class OffCpuProfile(Stacks, kw_only=True, tag="off-cpu-profile"):
    asleep_seconds: float | None = None  # the sum of its stacks

    def limits(self, extent: Extent) -> Iterator[Limit]:
        yield "its seconds asleep", self.asleep_seconds or 0, extent.seconds * extent.processes

    def check_files(self, locate: Callable[[str], Path]) -> None:
        """Also add up the stacks, if the run did not store their sum."""
        super().check_files(locate)
        if self.asleep_seconds is None:
            weights = re.findall(rb" (\d{1,30})$", locate(self.path).read_bytes(), re.MULTILINE)
            self.asleep_seconds = sum(map(int, weights)) / 1e9
