"""A live server's load as rates, from the counts of probes and from the counters that SQL shows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic

from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.sessions.readings import Sessions
from pgdrill.instruments.traffic.readings import Deliveries, Traffic
from pgdrill.instruments.waits.readings import WaitSample
from pgdrill.runs.schema import AnyReading, Capture, Load


@dataclass(frozen=True)
class Rates:
    commits_per_second: float | None  # see `xid_rate`
    notifying_commits_per_second: float | None
    notifies_per_commit: float | None
    most_notifying_commits_per_second: float | None  # an upper bound that SQL alone gives
    deliveries_per_second: float | None
    listens_per_second: float | None
    queued_bytes: int | None
    cores: float | None  # of the whole server, untraced


class ProbeCounts(Generic[AnyReading]):
    """The readings of one probe, and the seconds for which it counted.

    Deliveries may be counted in only a few windows, in which NOTIFY ran faster or slower than it did overall. The
    seconds are scaled by that ratio, so that a rate of deliveries can be compared with a rate of NOTIFY.
    """

    def __init__(self, captures: Sequence[Capture], kind: type[AnyReading]) -> None:
        pairs = [(reading, c.load) for c in captures if c.load for reading in c.readings_of(kind)]
        self.readings = [reading for reading, _ in pairs]
        seconds = sum(load.seconds for _, load in pairs)
        probed, overall = _notify_rate(load for _, load in pairs), _notify_rate(c.load for c in captures if c.load)
        self.seconds = seconds * probed / overall if probed and overall else seconds

    def rate(self, count: float) -> float | None:
        return count / self.seconds if self.seconds else None


def _notify_rate(loads: Iterable[Load]) -> float | None:
    return quotient((load.notifications, load.seconds) for load in loads if load.seconds)


def rates(captures: Sequence[Capture], samples: Sequence[WaitSample]) -> Rates:
    traffic, deliveries = ProbeCounts(captures, Traffic), ProbeCounts(captures, Deliveries)
    commits = sum(sum(reading.commits.values()) for reading in traffic.readings)
    notifies = sum(c.load.notifications or 0 for c in captures if c.load and c.readings_of(Traffic))
    untraced = [capture.load for capture in captures if capture.pass_name == "timing" and capture.load]
    queued = [reading.queued_bytes for capture in captures for reading in capture.readings_of(Sessions)]
    xids = xid_rate(samples)
    queue_reads = _slope([(sample.at, sample.queue_reads) for sample in samples if sample.queue_reads is not None])
    return Rates(
        commits_per_second=xids,
        notifying_commits_per_second=traffic.rate(commits),
        notifies_per_commit=notifies / commits if commits else None,
        most_notifying_commits_per_second=min((rate for rate in (xids, queue_reads) if rate is not None), default=None),
        deliveries_per_second=deliveries.rate(sum(reading.event_count() for reading in deliveries.readings)),
        listens_per_second=traffic.rate(sum(sum(reading.listens.values()) for reading in traffic.readings)),
        queued_bytes=sum(count or 0 for count in queued) if queued and None not in queued else None,
        cores=quotient((load.cpu_seconds, load.seconds) for load in untraced),
    )


def xid_rate(samples: Sequence[WaitSample]) -> float | None:
    """Return the rate of ids that did not abort. A transaction takes one to write or notify, as does a savepoint."""
    return _slope([(sample.at, sample.next_xid - (sample.aborted_xids or 0)) for sample in samples if sample.next_xid])


def _slope(points: Sequence[tuple[float, float]]) -> float | None:
    if not points:
        return None
    (start, first), (end, last) = points[0], points[-1]
    return (last - first) / (end - start) if end > start and last >= first else None
