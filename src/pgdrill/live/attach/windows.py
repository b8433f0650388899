"""The windows of one round of an attach."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from pgdrill.capture.window import Window
from pgdrill.instruments.cpu.on_cpu import FREQUENCY, CpuProfiler
from pgdrill.instruments.registry import windows_of
from pgdrill.instruments.syscalls.recorder import WAKEUPS_WINDOW, WakeupCounter
from pgdrill.instruments.waits.wait_events import WaitSampler
from pgdrill.live.attach.schedule import Schedule
from pgdrill.live.attach.server import LiveServer

MOST_CALLS = 20_000
"""A second, of a function that `--probe` names. That many cost about a tenth of a core."""
PROFILE_MEMORY = 64 << 20
"""The most bytes that perf's buffers pin, for all CPUs together."""
UNTRACED = Window("timing", pass_name="timing")
SURVEY = Window("survey", pass_name="survey")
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
    passes: Sequence[str], server: LiveServer, schedule: Schedule, functions: Sequence[Window] = ()
) -> Iterator[tuple[Window, float]]:
    """Each with its length, which is chosen only when its turn comes."""
    yield SURVEY, _SURVEY_SECONDS
    if {"signals", "syscalls"}.intersection(passes):
        yield replace(WAKEUPS_WINDOW, pass_name="wakeups"), schedule.traced(_SURVEY_SECONDS, server.notifies_per_second)
    windows = _without_those_taken_otherwise(passes)
    for window in sorted(windows, key=lambda window: window.pass_name != "signals"):
        usual = _PROFILE_SECONDS if window.pass_name == "profile" else _COUNTING_SECONDS
        seconds = schedule.traced(usual, server.notifies_per_second)
        frequency = min(FREQUENCY, int(_PROFILE_SAMPLES / seconds / (os.cpu_count() or 1)) | 1)
        sparing = partial(CpuProfiler, max_frequency=frequency, max_memory=PROFILE_MEMORY)
        recorders = tuple(sparing if make is CpuProfiler else make for make in window.recorders)
        yield replace(window, recorders=recorders), seconds
    for window in functions:
        yield window, schedule.traced(_COUNTING_SECONDS, server.notifies_per_second)


def _without_those_taken_otherwise(passes: Sequence[str]) -> Iterator[Window]:
    for window in windows_of(passes):
        if wanted := tuple(make for make in window.recorders if make not in _TAKEN_OTHERWISE):
            yield replace(window, recorders=wanted)
