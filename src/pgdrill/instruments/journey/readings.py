"""What a run folder stores of notifications' journeys."""

from collections.abc import Iterator

from msgspec import Struct

from pgdrill.runs.bounds import HEAD_START_SECONDS
from pgdrill.runs.schema import Extent, Histogram, Limit, Reading

STAGES = (  # The first and the last need the times of pgdrill's own clients.
    "reaching the commit",
    "waiting for the commit lock",
    "writing the queue",
    "committing",
    "the signal loop",
    "waiting for a CPU",
    "reading the queue",
    "sending",
    "the client's read",
)


class Trip(Struct, array_like=True):
    """One notification's way to one listener."""

    xid: int
    sender: int
    listener: int
    times: list[float]  # microseconds of Unix time: the start, and the end of each stage


class Journeys(Reading, kw_only=True, tag="journey"):
    stages: dict[str, Histogram]
    slowest: list[float]  # microseconds by stage: the mean of the slowest 1%
    typical: list[float]  # the stages of the trip at the median
    slow: list[float]  # the stages of the trip at the 99th percentile
    unmatched: int  # deliveries that could not be followed
    measured: Histogram | None  # by the clients, of every delivery in the same span
    stretch: list[Trip]  # those of consecutive commits, from the middle of the window

    def limits(self, extent: Extent) -> Iterator[Limit]:
        longest = max(self.slowest + self.slow, default=0) / 1e6
        yield "the seconds of a stage", longest, extent.seconds + HEAD_START_SECONDS
