"""The stretches of time in which sessions queued for the commit lock."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from pgdrill.instruments.waits.readings import WaitSample

_QUEUE = 2  # sessions
_GAP_SECONDS = 1
_HARM_SECONDS = 8  # waited by all sessions together. One slow flush under a few writers stays below it


@dataclass(frozen=True)
class Pileup:
    start: float
    end: float
    """Unix times."""
    waiters: float
    """On average."""
    peak: int
    peak_at: float
    waited_seconds: float


def find_pileups(samples: Sequence[WaitSample]) -> list[Pileup]:
    """Those that did harm: each by itself, or all together if there was a queue on average."""
    gaps = [after.at - before.at for before, after in itertools.pairwise(samples)]
    interval = statistics.median(gaps) if gaps else 0
    runs: list[list[int]] = []
    for index in (index for index, sample in enumerate(samples) if sample.lock_waiters >= _QUEUE):
        near = runs and (index == runs[-1][-1] + 1 or samples[index].at - samples[runs[-1][-1]].at <= _GAP_SECONDS)
        if not near:
            runs.append([])
        runs[-1].append(index)
    found = [_pileup(samples[run[0] : run[-1] + 1], interval) for run in runs]
    if sum(map(len, runs)) > 1 and statistics.fmean(one.lock_waiters for one in samples) >= _QUEUE:
        return found
    return [
        one for one in found if one.waited_seconds >= _HARM_SECONDS and one.waiters >= _QUEUE and one.end > one.start
    ]


def _pileup(samples: Sequence[WaitSample], interval: float) -> Pileup:
    start, end = samples[0].at, samples[-1].at
    waiters = statistics.fmean(sample.lock_waiters for sample in samples)
    worst = max(samples, key=lambda sample: sample.lock_waiters)
    return Pileup(start, end, waiters, worst.lock_waiters, worst.at, waiters * (end - start + interval))
