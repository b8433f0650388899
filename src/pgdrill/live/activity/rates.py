"""A live server's load in a few numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

from pgdrill.instruments.sessions.readings import Sessions
from pgdrill.instruments.traffic.readings import Deliveries, Traffic
from pgdrill.instruments.waits.readings import WaitSample
from pgdrill.live.activity.traffic import counted
from pgdrill.runs.schema import Capture


@dataclass(frozen=True)
class Rates:
    commits_per_second: float | None
    """By the ids of transactions that did not abort. One takes an id if it writes or notifies, as does a savepoint."""
    notifying_commits_per_second: float | None
    notifies_per_commit: float | None
    most_notifying_commits_per_second: float | None
    """An upper bound that SQL alone gives."""
    deliveries_per_second: float | None
    listens_per_second: float | None
    queued_bytes: int | None
    cores: float | None
    """Of the whole server, untraced."""


def rates(captures: Sequence[Capture], samples: Sequence[WaitSample]) -> Rates:
    traffic, deliveries = counted(captures, Traffic), counted(captures, Deliveries)
    commits = sum(sum(reading.commits.values()) for reading in traffic.readings)
    calls = sum(c.load.notifications or 0 for c in captures if c.load and Traffic in map(type, c.readings))
    untraced = [c.load for c in captures if c.pass_name == "timing" and c.load and c.load.cpu_seconds is not None]
    queued = [r.queued_bytes for c in captures for r in c.readings if isinstance(r, Sessions)]
    xids, reads = xid_rate(samples), _slope([(one.at, one.queue_reads) for one in samples])
    return Rates(
        commits_per_second=xids,
        notifying_commits_per_second=traffic.rate(commits),
        notifies_per_commit=calls / commits if commits else None,
        most_notifying_commits_per_second=min((rate for rate in (xids, reads) if rate is not None), default=None),
        deliveries_per_second=deliveries.rate(sum(sum(one.by_channel.values()) for one in deliveries.readings)),
        listens_per_second=traffic.rate(sum(sum(reading.listens.values()) for reading in traffic.readings)),
        queued_bytes=sum(count or 0 for count in queued) if queued and None not in queued else None,
        cores=sum(one.cpu_seconds or 0 for one in untraced) / sum(one.seconds for one in untraced)
        if untraced
        else None,
    )


def xid_rate(samples: Sequence[WaitSample]) -> float | None:
    """Less the ids of transactions that aborted."""
    return _slope([(one.at, one.next_xid and one.next_xid - (one.aborted_xids or 0)) for one in samples])


def _slope(points: Sequence[tuple[float, float | None]]) -> float | None:
    known = [(at, count) for at, count in points if count is not None]
    if len(known) < 2 or known[-1][0] <= known[0][0] or known[-1][1] < known[0][1]:
        return None
    return (known[-1][1] - known[0][1]) / (known[-1][0] - known[0][0])
