"""What a run will measure, and for how long."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from pgdrill.benchmark.loads.placement import Pin
from pgdrill.benchmark.loads.script import Workload
from pgdrill.capture.window import Window
from pgdrill.instruments.cpu.sample_rate import seconds_for
from pgdrill.instruments.functions.recorder import function_windows
from pgdrill.instruments.registry import windows_of
from pgdrill.postgres.builds.build import Build
from pgdrill.postgres.builds.recipe import NO_OPTIONS, BuildOptions
from pgdrill.runs.schema import Rehearsal

_BLOCK_SECONDS, _MIN_BLOCK_SECONDS = 1.5, 0.4
_BRIEF_SECONDS = 0.1
_OPEN_ENDED_SECONDS = 12  # without a set end, windows are as long as for this --time
_MIN_COUNT_SECONDS, _MIN_TIMES_SECONDS = 0.12, 0.25  # of a window
_SAMPLES_PER_SECOND = 1000  # in a profile, for each second of --time
_MIN_SAMPLES, _MAX_SAMPLES = 2400, 48_000
_MAX_PROFILE_SHARE, _MIN_PROFILE_LIMIT = 0.6, 1.4  # A profile ends after this share of --time, or these seconds.
_MIN_USUAL_BLOCKS, _MAX_USUAL_BLOCKS = 6, 20
_PROFILED_BLOCKS = 4


@dataclass(frozen=True)
class Plan:
    workloads: list[Workload]
    builds: list[Build]
    passes: list[str]
    seconds: float  # of untraced load, for one workload on one build
    open_ended: bool  # whether a workload ends once its goal is met, with `seconds` as the limit
    settings: dict[str, str]
    timeout: float
    keep_perf_data: bool = False
    slice_seconds: float = 0  # the shortest turn that the user accepts
    pin: Pin = Pin.AUTO
    build_settings: dict[str, dict[str, str]] = field(default_factory=dict)
    probes: Sequence[str] = ()  # the names of C functions
    allow_busy: bool = False
    build_options: BuildOptions = NO_OPTIONS
    tcp: bool = False
    default_time: bool = False  # whether the user left `seconds` open, so that blocks which nobody needs may be dropped
    more_windows: Sequence[Window] = ()  # that belong to none of the passes
    rehearsal: Rehearsal | None = None

    @property
    def blocks(self) -> int:
        """Many short blocks give a tighter interval than a few long ones, but each has to start its servers."""
        blocks = max(_MIN_USUAL_BLOCKS, round(self.seconds / _BLOCK_SECONDS))
        fitting = int(self.seconds / max(1, self.slice_seconds))
        if self.seconds >= 3 * max(_MIN_BLOCK_SECONDS, self.slice_seconds) - 1e-9:
            fitting = max(fitting, 3)  # the interval of two blocks is too wide for any verdict
        return max(2, min(fitting, blocks if self.open_ended else min(blocks, _MAX_USUAL_BLOCKS)))

    @property
    def first_blocks(self) -> int:
        """How many of its `blocks` a workload takes in any case. The others go where they are needed."""
        return min(self.blocks, max(_PROFILED_BLOCKS, self.blocks // 2))

    @property
    def windows(self) -> list[Window]:
        return [*windows_of(self.passes), *function_windows(self.probes), *self.more_windows]

    @property
    def profiled_blocks(self) -> int:
        """How many blocks share a window that can be paused. `diff` goes by the spread between them."""
        return min(self.blocks, _PROFILED_BLOCKS, max(2, int(self.seconds)))

    @property
    def profile_samples(self) -> float:
        """How many samples a cell's profile aims at, in all of its blocks."""
        return min(max(_MIN_SAMPLES, _SAMPLES_PER_SECOND * self._planned_seconds), _MAX_SAMPLES)

    @property
    def _planned_seconds(self) -> float:
        return min(self.seconds, _OPEN_ENDED_SECONDS) if self.open_ended else self.seconds

    def window_seconds(self, window: Window, busy_cpus: float = 1) -> float:
        """Counts are exact and settle quickly. Times need more, and a profile needs its samples of the `busy_cpus`."""
        if window.brief:
            return _BRIEF_SECONDS
        seconds = self._planned_seconds
        if window.pausable:
            limit = max(_MIN_PROFILE_LIMIT, _MAX_PROFILE_SHARE * seconds)
            return min(seconds_for(self.profile_samples, busy_cpus), limit)
        if window.counts_only:
            return max(_MIN_COUNT_SECONDS, seconds / 40)
        return max(_MIN_TIMES_SECONDS, window.length * seconds / 30)

    def pin_for(self, workload: Workload, point: dict[str, str]) -> Pin:
        """The points of a sweep are read against each other, so `auto` may not place some and leave the others."""
        swept = point or sum(other.scenario is workload.scenario for other in self.workloads) > 1
        return Pin.NONE if swept and self.pin is Pin.AUTO else self.pin

    def options(self) -> list[str]:
        """Return the options of `collect` that make this plan, given its scenarios and builds."""
        params: dict[str, dict[str, None]] = {}
        for key, value in (item for workload in self.workloads for item in workload.params.items()):
            params.setdefault(key, {})[value] = None
        options = [f"--param={key}={','.join(values)}" for key, values in params.items()]
        options += [f"--set={name}={value}" for name, value in self.settings.items()]
        for build, settings in self.build_settings.items():
            options += [f"--set={build}:{name}={value}" for name, value in settings.items()]
        options += [f"--passes={','.join(self.passes)}", *(f"--probe={name}" for name in self.probes)]
        if not self.default_time:
            options.append(f"--time={self.seconds:g}")
        if self.slice_seconds:
            options.append(f"--slice={self.slice_seconds:g}")
        if self.pin is not Pin.AUTO:
            options.append(f"--pin={self.pin}")
        if self.tcp:
            options.append("--tcp")
        if self.allow_busy:
            options.append("--allow-busy")
        return [*options, *self.build_options.words()]

    def digest(self, options: list[str]) -> str:
        workloads = [(workload.scenario.info, workload.params) for workload in self.workloads]
        facts = [workloads, [build.info for build in self.builds], sorted(options)]
        return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()
