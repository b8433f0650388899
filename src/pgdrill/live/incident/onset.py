"""When an incident began, which is some seconds before the watch could be sure of it."""

import itertools
import statistics
from collections.abc import Sequence
from datetime import datetime

from pgdrill.instruments.host.totals import host_samples
from pgdrill.instruments.result import Finding
from pgdrill.live.activity.timeline import Series
from pgdrill.live.activity.traffic import xid_rate
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.recent import GRADUAL_FINDINGS

_ROUNDING_SECONDS = 0.002  # A finding's times are in whole milliseconds.
_MIN_RISE = 3  # as a factor
_MIN_COMMITS_PER_SECOND, _MIN_CORES = 10, 0.1  # Below these, a rise may be chance.
_LAST_POINTS = 3


def find_onset(findings: Sequence[Finding], history: LiveEvidence, recent_start: float) -> float:
    """Return when the findings' trouble began. `recent_start` is the first sample from which the watch judged it.

    Some findings have a time of their own. Others only span what was judged, or had their cause long before it did any
    harm. Their trouble began when the load rose, if it did.
    """
    starts = [datetime.fromisoformat(finding.start).timestamp() for finding in findings if finding.start]
    start = min((time for time in starts if abs(time - recent_start) > _ROUNDING_SECONDS), default=recent_start)
    if start <= recent_start and not any(finding.id in GRADUAL_FINDINGS for finding in findings):
        # The CPUs' use changes for many reasons, so it decides only where nothing else gives a time.
        rise = _rise_of_commits(history, start) or (_rise_of_cpu_use(history, start) if start == recent_start else 0)
        start = max(start, rise)
    return start - _ROUNDING_SECONDS


def _rise_of_commits(history: LiveEvidence, since: float) -> float:
    pairs = itertools.pairwise(sample for sample in history.samples if sample.at >= since)
    commits = [(earlier.at, xid_rate([earlier, later]) or 0) for earlier, later in pairs]
    return _rise(commits, _MIN_COMMITS_PER_SECOND)


def _rise_of_cpu_use(history: LiveEvidence, since: float) -> float:
    host = [sample for sample in host_samples(history.captures) if sample.start >= since and sample.seconds]
    return max(
        _rise([(sample.start, sample.cpu.server / sample.seconds) for sample in host], _MIN_CORES),
        _rise([(sample.start, sample.other_programs / sample.seconds) for sample in host], _MIN_CORES),
    )


def _rise(points: Series, least: float) -> float:
    """Return the time at which a series first came near its final level, or 0 if it was there from the start."""
    if not points or (level := statistics.median(value for _, value in points[-_LAST_POINTS:])) < least:
        return 0
    first = next(at for at, value in points if value >= level / _MIN_RISE)
    return first if first > points[0][0] else 0
