"""Find the time in which an attach was meant to sample its server, and got no answer."""

import itertools
import statistics
from collections.abc import Iterable

from pgdrill.instruments.waits.readings import WaitEvents
from pgdrill.runs.schema import Capture, Measurement

# A gap between two samples is too long at some multiple of the usual interval, which grows with the number of sessions.
_GAP_FACTOR, _MIN_GAP_SECONDS, _MAX_GAP_SECONDS = 4, 2, 5
_MAX_BLIND_SHARE = 0.25


def blind_spell(measurements: Iterable[Measurement]) -> str | None:
    """Return a clause that says for how long the server gave no sample, if that is too long to call it healthy."""
    captures = [capture for capture in measurements if isinstance(capture, Capture)]
    readings = (reading for capture in captures for reading in capture.readings_of(WaitEvents))
    samples = sorted(sample.at for reading in readings for sample in reading.samples)
    edges = [edge for capture in captures for edge in (capture.start, capture.end) if edge]
    if not edges:
        return None
    times = sorted([min(edges), *samples, max(edges)])
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    usual = statistics.median_low(gaps) if samples else 0
    blind = sum(gap for gap in gaps if gap > min(_MAX_GAP_SECONDS, max(_MIN_GAP_SECONDS, _GAP_FACTOR * usual)))
    span = times[-1] - times[0]
    if blind <= _MAX_BLIND_SHARE * span:
        return None
    return f"the server did not answer pgdrill's session for {blind:,.0f} of {span:,.0f} s"
