"""The windows of one round of an attach."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from pgdrill.capture.engine import Window
from pgdrill.instruments.cpu.on_cpu import FREQUENCY, CpuProfiler
from pgdrill.instruments.passes import windows_of
from pgdrill.instruments.syscalls.wakeups import WakeupCounter
from pgdrill.instruments.waits.wait_events import WaitSampler
from pgdrill.live.attach.observer import Observer
from pgdrill.live.attach.schedule import Schedule

HEAVY_PASSES = {
    "syscalls": "traces every system call and context switch",
    "waits": "takes a stack each time that a backend sleeps",
    "locks": "stops at every LWLock",
    "journey": "stops at every commit and delivery",
}
MOST_CALLS = 20_000
"""A second, of a function that `--probe` names. That many cost about a tenth of a core."""
PROFILE_MEMORY = 64 << 20
"""The most bytes that perf's buffers pin, for all CPUs together."""
UNTRACED = Window("timing", "timing", ())
SURVEY = Window("survey", "survey", ())
"""The first of a round, in which the taps show what the load is and whether they can be afforded."""

_TAKEN_OTHERWISE = (WakeupCounter, WaitSampler)  # in a window of its own, and all the time
_SURVEY_SECONDS = 0.3
_COUNTING_SECONDS = 0.5
_PROFILE_SECONDS = 2
_PROFILE_SAMPLES = 6000  # 100 MB of perf.data, were every CPU busy throughout


def tags_of(pass_name: str) -> list[str]:
    """What a pass reads, for saying what was left out."""
    tags = [tag for window in _without_those_taken_otherwise([pass_name]) if not window.brief for tag in window.tags]
    return tags + list(WakeupCounter.tags) * (pass_name == "signals")


def traced_windows(
    passes: Sequence[str], observer: Observer, schedule: Schedule, functions: Sequence[Window] = ()
) -> Iterator[tuple[Window, float]]:
    """Each with its length, which is chosen only when its turn comes."""
    yield SURVEY, _SURVEY_SECONDS
    if {"signals", "syscalls"}.intersection(passes):
        yield Window("wakeups", "wakeups", (WakeupCounter,)), schedule.traced(_SURVEY_SECONDS, observer.rate)
    windows = _without_those_taken_otherwise(passes)
    for window in sorted(windows, key=lambda window: window.pass_name != "signals"):
        usual = _PROFILE_SECONDS if window.pass_name == "profile" else _COUNTING_SECONDS
        seconds = schedule.traced(usual, observer.rate)
        frequency = min(FREQUENCY, int(_PROFILE_SAMPLES / seconds / (os.cpu_count() or 1)) | 1)
        sparing = partial(CpuProfiler, max_frequency=frequency, max_memory=PROFILE_MEMORY)
        collectors = tuple(sparing if make is CpuProfiler else make for make in window.collectors)
        yield replace(window, collectors=collectors), seconds
    for window in functions:
        yield window, schedule.traced(_COUNTING_SECONDS, observer.rate)


def _without_those_taken_otherwise(passes: Sequence[str]) -> Iterator[Window]:
    for window in windows_of(passes):
        if wanted := tuple(make for make in window.collectors if make not in _TAKEN_OTHERWISE):
            yield replace(window, collectors=wanted)
