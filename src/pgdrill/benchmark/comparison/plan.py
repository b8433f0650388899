"""What a run will measure, and for how long."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from pgdrill.benchmark.loads.placement import Pin
from pgdrill.benchmark.loads.script import Workload
from pgdrill.capture.window import Window
from pgdrill.instruments.functions.recorder import function_windows
from pgdrill.instruments.registry import windows_of
from pgdrill.postgres.builds.build import Build

_BLOCK_SECONDS, _SHORTEST_BLOCK = 1.5, 0.4
_BRIEF_SECONDS = 0.1
_OPEN_ENDED_SECONDS = 12  # without a set end, windows are as long as for this --time
_SHORTEST_COUNT, _SHORTEST_TIMES, _SHORTEST_PROFILE = 0.12, 0.25, 0.6  # seconds of a window
_USUAL_BLOCKS = (6, 20)
_PROFILED_BLOCKS = 4


@dataclass(frozen=True)
class Plan:
    workloads: list[Workload]
    builds: list[Build]
    passes: list[str]
    seconds: float
    """Untraced load, for one workload on one build."""
    open_ended: bool
    """Whether a workload ends once its question is answered, with `seconds` as the limit."""
    settings: dict[str, str]
    timeout: float
    keep_perf_data: bool = False
    slice_seconds: float = 0
    """The shortest turn that the user will have."""
    pin: Pin = Pin.AUTO
    build_settings: dict[str, dict[str, str]] = field(default_factory=dict)
    probes: Sequence[str] = ()
    """Functions."""
    allow_busy: bool = False

    @property
    def blocks(self) -> int:
        """Many short blocks give a tighter interval than a few long ones, but each has to start its servers."""
        fewest, most = _USUAL_BLOCKS
        blocks = max(fewest, round(self.seconds / _BLOCK_SECONDS))
        fitting = int(self.seconds / max(1, self.slice_seconds))
        if self.seconds >= 3 * max(_SHORTEST_BLOCK, self.slice_seconds) - 1e-9:
            fitting = max(fitting, 3)  # the interval of two blocks is too wide for any verdict
        return max(2, min(fitting, blocks if self.open_ended else min(blocks, most)))

    @property
    def windows(self) -> list[Window]:
        return [*windows_of(self.passes), *function_windows(self.probes)]

    @property
    def profiled_blocks(self) -> int:
        """How many blocks share a window that can be paused. `diff` goes by the spread between them."""
        return min(self.blocks, _PROFILED_BLOCKS, max(2, int(self.seconds)))

    def window_seconds(self, window: Window) -> float:
        """Counts are whole and settle quickly. Times need more, and a profile needs its samples."""
        if window.brief:
            return _BRIEF_SECONDS
        seconds = min(self.seconds, _OPEN_ENDED_SECONDS) if self.open_ended else self.seconds
        if window.pausable:
            return max(_SHORTEST_PROFILE, seconds / 5)
        return max(_SHORTEST_COUNT, seconds / 40) if window.counts_only else max(_SHORTEST_TIMES, seconds / 20)

    def pin_for(self, workload: Workload, point: dict[str, str]) -> Pin:
        """The points of a sweep are read against each other, so `auto` may not place some and leave the others."""
        swept = point or sum(other.scenario is workload.scenario for other in self.workloads) > 1
        return Pin.NONE if swept and self.pin is Pin.AUTO else self.pin

    def options(self) -> list[str]:
        """Those of `collect` that make this plan of its scenarios and builds."""
        params: dict[str, dict[str, None]] = {}
        for key, value in (item for workload in self.workloads for item in workload.params.items()):
            params.setdefault(key, {})[value] = None
        settings = {"": self.settings} | {f"{build}:": its for build, its in self.build_settings.items()}
        return [
            *(f"--param={key}={','.join(values)}" for key, values in params.items()),
            *(f"--set={whose}{name}={value}" for whose, its in settings.items() for name, value in its.items()),
            f"--passes={','.join(self.passes)}",
            *(f"--probe={name}" for name in self.probes),
            f"--time={self.seconds:g}",
            *[f"--slice={self.slice_seconds:g}"] * bool(self.slice_seconds),
            *[f"--pin={self.pin}"] * (self.pin is not Pin.AUTO),
            *(["--allow-busy"] if self.allow_busy else []),
        ]

    def digest(self, options: list[str]) -> str:
        workloads = [(workload.scenario.info, workload.params) for workload in self.workloads]
        facts = [workloads, [build.info for build in self.builds], sorted(options)]
        return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()
