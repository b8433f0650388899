"""When to trace, and for how long. Tracers run for a small part of each round; the rest is watched untraced."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pgdrill.capture.window import Window
from pgdrill.instruments.cpu.on_cpu import CpuProfiler
from pgdrill.instruments.cpu.sample_rate import LIVE_FREQUENCY, frequency_for
from pgdrill.instruments.registry import parse_passes, windows_of
from pgdrill.instruments.syscalls.recorder import WAKEUPS_WINDOW, WakeupCounter
from pgdrill.instruments.waits.recorders import COMMIT_LOCK_WINDOW, CommitLockTimer, WaitSampler
from pgdrill.live.attach.server import Intervals, LiveServer

LIGHT_PASSES = ("timing", "profile", "signals")
PROFILE_MEMORY = 64 << 20  # the most bytes that perf's buffers pin, for all CPUs together
UNTRACED = Window("timing", pass_name="timing")
_SURVEY = Window("survey", pass_name="survey")  # The standing probes find the load, and whether they are affordable.
LOCK_WINDOW = replace(COMMIT_LOCK_WINDOW, pass_name="commit-lock")  # It ends each round, whichever pass is traced.
# The first two have windows of their own, and the last runs all the time.
_RECORDED_OTHERWISE = (WakeupCounter, CommitLockTimer, WaitSampler)

_ROUND_SECONDS, _MAX_ROUNDS = 60, 8
_MAX_UNTRACED_WINDOWS = 100
_MAX_HOST_SAMPLES = 1200
_MAX_PROFILE_SAMPLES = 6000  # 100 MB of perf.data, were every CPU busy throughout
_MIN_WINDOW_SECONDS, _MAX_WINDOW_SECONDS = 0.3, 5
_SURVEY_SECONDS, _HEAVY_PASS_SECONDS = 0.3, 0.5
_USUAL_SECONDS = {"signals": 0.3, "profile": 2}
_RATE_SAMPLES = 4
_ENOUGH_NOTIFIES = 100
_LOCK_TRANSACTIONS, _MAX_LOCK_SECONDS = 20_000, 3  # Its probe fires at the end of every transaction.
_OVERTIME_SECONDS = 60


@dataclass(frozen=True)
class Schedule:
    """However long the run is, the number of windows and of samples is bounded, and so are memory and disk."""

    seconds: float

    @property
    def rounds(self) -> int:
        return max(1, min(math.floor(self.seconds / _ROUND_SECONDS), _MAX_ROUNDS))

    @property
    def intervals(self) -> Intervals:
        """Reading the queue's use takes its lock, and a trend needs only a dozen readings."""
        sessions = max(min(0.25, self.seconds / 40), min(0.5, self.seconds / 120))
        host = max(min(1, self.seconds / 4), self.seconds / _MAX_HOST_SAMPLES)
        return Intervals(sessions, queue=min(1, self.seconds / 12), host=host)

    def tracing_deadline(self, passes: Sequence[str]) -> float:
        """Return the seconds after which no tracer is started, however slowly the host lets pgdrill run."""
        return self.seconds + _OVERTIME_SECONDS * (1 + len(set(passes) - set(LIGHT_PASSES)))

    def traced_seconds(self, usual: float, notifies_per_second: float) -> float:
        """Return a window's length. Where NOTIFY is rare, tracing costs little, and takes longer to see enough."""
        needed = _ENOUGH_NOTIFIES / notifies_per_second if notifies_per_second else math.inf
        return max(min(max(usual, needed), self.seconds / 6, _MAX_WINDOW_SECONDS), _MIN_WINDOW_SECONDS)

    def lock_seconds(self, transactions_per_second: float) -> float:
        """Return the length of the commit lock's window. A disk varies in speed, so a longer one is better."""
        affordable = _LOCK_TRANSACTIONS / transactions_per_second if transactions_per_second else math.inf
        return max(min(affordable, self.seconds / 6, _MAX_LOCK_SECONDS), _MIN_WINDOW_SECONDS)

    def untraced_seconds(self, left: float) -> list[float]:
        """Return the lengths of the windows that fill the rest of a round. There is one even if no time is left."""
        left = max(left, min(self.seconds / 3, 1))
        count = math.ceil(left / max(5, self.seconds / _MAX_UNTRACED_WINDOWS))
        return [left / count] * count

    def traced_windows(
        self, passes: Sequence[str], functions: Sequence[Window], server: LiveServer
    ) -> Iterator[tuple[Window, float]]:
        """Yield the windows of a round with their lengths. Each length follows from the latest rate of NOTIFY."""
        # If counting NOTIFY is expensive, one window must hold enough samples to relate it to the rate of commits.
        sampled_seconds = 0 if "profile" in passes else _RATE_SAMPLES * self.intervals.sessions
        yield _SURVEY, max(_SURVEY_SECONDS, sampled_seconds)
        if "signals" in passes or "syscalls" in passes:
            seconds = self.traced_seconds(_USUAL_SECONDS["signals"], server.notifies_per_second)
            yield replace(WAKEUPS_WINDOW, pass_name="wakeups"), seconds
        if reactions := server.reactions_window():
            yield reactions, self.traced_seconds(_HEAVY_PASS_SECONDS, server.notifies_per_second)
        for window in [*sorted(_live_windows(passes), key=lambda window: window.pass_name != "signals"), *functions]:
            usual = _USUAL_SECONDS.get(window.pass_name, _HEAVY_PASS_SECONDS)
            seconds = self.traced_seconds(usual, server.notifies_per_second)
            profiler = partial(CpuProfiler, max_memory=PROFILE_MEMORY)
            recorders = tuple(profiler if make is CpuProfiler else make for make in window.recorders)
            yield replace(window, recorders=recorders), seconds


def sample_frequency(seconds: float) -> int:
    """Return the frequency of a profile in a window of this length. It is lower on a host with many CPUs."""
    return frequency_for(_MAX_PROFILE_SAMPLES, seconds, os.cpu_count() or 1, limit=LIVE_FREQUENCY)


def choose_passes(text: str | None) -> Sequence[str]:
    """Parse `--passes`. `timing` is always among them, since the time between traced windows is watched anyway."""
    return LIGHT_PASSES if text is None else parse_passes(f"timing,{text}")


def tags_of(pass_name: str) -> list[str]:
    """Return the tags of the readings that a pass takes of a live server."""
    tags = [tag for window in _live_windows([pass_name]) if not window.brief for tag in window.tags]
    return [*tags, *WakeupCounter.tags] if pass_name == "signals" else tags


def _live_windows(passes: Sequence[str]) -> Iterator[Window]:
    for window in windows_of(passes):
        if recorders := tuple(make for make in window.recorders if make not in _RECORDED_OTHERWISE):
            yield replace(window, recorders=recorders)
