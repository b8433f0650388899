"""Pile-ups: the stretches of time in which sessions queued for the commit lock."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from pgdrill.instruments.waits.readings import WaitSample

_MIN_WAITERS = 2
_MAX_GAP_SECONDS = 1  # within one pile-up
_HARMFUL_SECONDS = 8  # waited by all sessions together; one slow flush under a few writers stays below this


@dataclass(frozen=True)
class Pileup:
    start: float  # Unix time, like `end` and `peak_at`
    end: float
    waiters: float  # on average
    peak: int
    peak_at: float
    waited_seconds: float

    @property
    def is_harmful(self) -> bool:
        return self.waited_seconds >= _HARMFUL_SECONDS and self.waiters >= _MIN_WAITERS and self.end > self.start


def find_pileups(samples: Sequence[WaitSample]) -> list[Pileup]:
    """Return the pile-ups that did harm. If the average sample has a queue, they all did."""
    gaps = [after.at - before.at for before, after in itertools.pairwise(samples)]
    interval = statistics.median(gaps) if gaps else 0
    queued = [index for index, sample in enumerate(samples) if sample.lock_waiters >= _MIN_WAITERS]
    stretches = [[index] for index in queued[:1]]
    for previous, index in itertools.pairwise(queued):
        if index > previous + 1 and samples[index].at - samples[previous].at > _MAX_GAP_SECONDS:
            stretches.append([])
        stretches[-1].append(index)
    pileups = [_pileup(samples[stretch[0] : stretch[-1] + 1], interval) for stretch in stretches]
    if len(queued) > 1 and statistics.fmean(sample.lock_waiters for sample in samples) >= _MIN_WAITERS:
        return pileups
    return [pileup for pileup in pileups if pileup.is_harmful]


def _pileup(samples: Sequence[WaitSample], interval: float) -> Pileup:
    start, end = samples[0].at, samples[-1].at
    waiters = statistics.fmean(sample.lock_waiters for sample in samples)
    worst = max(samples, key=lambda sample: sample.lock_waiters)
    return Pileup(start, end, waiters, worst.lock_waiters, worst.at, waiters * (end - start + interval))
