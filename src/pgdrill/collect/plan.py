"""What a run will measure, and for how long."""

import hashlib
from dataclasses import dataclass

import msgspec

from pgdrill.builds.build import Build
from pgdrill.collect.passes import WINDOWS, Window
from pgdrill.collect.scenario.script import Workload

_BLOCK_SECONDS = 2
_BRIEF_SECONDS = 0.2
_USUAL_BLOCKS = (6, 20)


@dataclass(frozen=True)
class Plan:
    workloads: list[Workload]
    builds: list[Build]
    passes: list[str]
    seconds: float
    """Untraced load, for one workload on one build."""
    precision: float | None
    """Stop early once every interval is within this fraction of its ratio."""
    settings: dict[str, str]
    timeout: float
    keep_perf_data: bool = False
    slice_seconds: float = 0
    """The shortest slice that the user will have."""

    @property
    def blocks(self) -> int:
        """Many short blocks give a tighter interval than a few long ones, but each has to start its servers."""
        fewest, most = _USUAL_BLOCKS
        blocks = max(fewest, round(self.seconds / _BLOCK_SECONDS))
        fitting = int(self.seconds / max(1, self.slice_seconds))
        return max(2, min(fitting, blocks if self.precision else min(blocks, most)))

    @property
    def fewest_blocks(self) -> int:
        """Before this many, a tight interval is luck."""
        return _USUAL_BLOCKS[0]

    @property
    def windows(self) -> list[Window]:
        return [window for name in self.passes for window in WINDOWS.get(name, [])]

    def window_seconds(self, window: Window) -> float:
        """Counts settle quickly. A profile needs its samples, and time to outweigh the clients' connecting."""
        if window.brief:
            return _BRIEF_SECONDS
        seconds = min(self.seconds, _BLOCK_SECONDS * self.fewest_blocks) if self.precision else self.seconds
        return max(1, round(seconds / (3 if window.pass_name == "profile" else 6)))

    def digest(self) -> str:
        workloads = [(workload.scenario.info, workload.params) for workload in self.workloads]
        builds = [build.info for build in self.builds]
        facts = [workloads, builds, self.passes, self.seconds, self.precision, self.settings]
        facts += [self.slice_seconds] if self.slice_seconds else []  # so that a run without it keeps its digest
        return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()
