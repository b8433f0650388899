"""Find the time in which an attach was meant to sample its server, and got no answer."""

import itertools
import statistics
from collections.abc import Iterable

from pgdrill.instruments.waits.readings import WaitEvents
from pgdrill.runs.schema import Capture, Measurement

_SHORTEST_GAP, _ALWAYS_A_GAP = 2, 5  # seconds between two samples
_GAP_FACTOR = 4  # times the usual interval, which grows with the number of sessions
_TOO_BLIND = 0.25  # of the time


def blind_spell(measurements: Iterable[Measurement]) -> str | None:
    """Returns a clause that says how long the server gave no sample, if that was too long to vouch for it."""
    captures = [capture for capture in measurements if isinstance(capture, Capture)]
    readings = (reading for capture in captures for reading in capture.readings if isinstance(reading, WaitEvents))
    samples = sorted(sample.at for reading in readings for sample in reading.samples)
    edges = [edge for capture in captures for edge in (capture.start, capture.end) if edge]
    if not edges:
        return None
    times = sorted([min(edges), *samples, max(edges)])
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    usual = statistics.median_low(gaps) if samples else 0
    blind = sum(gap for gap in gaps if gap > min(_ALWAYS_A_GAP, max(_SHORTEST_GAP, _GAP_FACTOR * usual)))
    span = times[-1] - times[0]
    if blind <= _TOO_BLIND * span:
        return None
    return f"the server did not answer pgdrill's session for {blind:,.0f} of {span:,.0f} s"
