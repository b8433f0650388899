"""The windows of one round of an attach."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from pgdrill.collect.attach.observer import LoadReader, Observer, Survey
from pgdrill.collect.attach.schedule import Schedule
from pgdrill.collect.collectors.base import Collector, Recording
from pgdrill.collect.collectors.cpu_profile import CpuProfiler
from pgdrill.collect.collectors.signals import SignalCounter
from pgdrill.collect.collectors.wait_events import WaitSampler
from pgdrill.collect.collectors.wakeups import WakeupCounter
from pgdrill.collect.passes import WINDOWS, Window

Maker = Callable[[Recording], Collector]

HEAVY_PASSES = {
    "syscalls": "traces every system call and context switch",
    "waits": "takes a stack each time that a backend sleeps",
}
TAGS = {
    "profile": ("cpu-profile",),
    "signals": ("signals", "wakeups"),
    "syscalls": ("syscalls", "context-switches"),
    "waits": ("off-cpu-profile", "commit-lock", "run-queue"),
}
"""What each pass reads, for saying what was left out."""

_SURVEY_SECONDS = 0.3
_COUNTING_SECONDS = 1
_PROFILE_SECONDS = 3
_PROFILE_SAMPLES = 6000  # 100 MB of perf.data, were every CPU busy throughout


def untraced_window(observer: Observer) -> Window:
    return Window("timing", "timing", (partial(LoadReader, observer=observer),))


def traced_windows(passes: Sequence[str], observer: Observer, schedule: Schedule) -> Iterator[tuple[Window, float]]:
    """Each with its length, which is chosen only when its turn comes. The first finds the listeners for the rest."""
    reader: Maker = partial(LoadReader, observer=observer)
    survey: Maker = partial(Survey, observer=observer)
    wakeups = (WakeupCounter,) if {"signals", "syscalls"}.intersection(passes) else ()
    yield Window("wakeups", "wakeups", (survey, reader, *wakeups)), schedule.traced(_SURVEY_SECONDS, observer.rate)
    if "signals" in passes:
        yield Window("signals", "signals", (reader, SignalCounter)), schedule.traced(_COUNTING_SECONDS, observer.rate)
    if "profile" in passes:
        seconds = schedule.traced(_PROFILE_SECONDS, observer.rate)
        frequency = min(499, int(_PROFILE_SAMPLES / seconds / (os.cpu_count() or 1)) | 1)
        yield Window("profile", "profile", (reader, partial(CpuProfiler, max_frequency=frequency))), seconds
    for window in (window for name in HEAVY_PASSES if name in passes for window in WINDOWS[name]):
        if wanted := [make for make in window.collectors if make not in (WakeupCounter, WaitSampler)]:
            seconds = schedule.traced(_COUNTING_SECONDS, observer.rate)
            yield Window(window.pass_name, window.name, (reader, *wanted)), seconds
