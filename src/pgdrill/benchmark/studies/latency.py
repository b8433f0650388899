"""Ping-pong latency by number of connections, whether from a run or from pg-bench-listen-notify's CSV."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean


@dataclass(frozen=True)
class Point:
    """Round trips at one number of connections, without outliers. The fields are the CSV's columns."""

    connections: int
    min_ms: float
    q1_ms: float
    median_ms: float
    q3_ms: float
    max_ms: float
    avg_ms: float
    stddev_ms: float


@dataclass(frozen=True)
class Unfiltered:
    """Statistics of all of a point's round trips, outliers included."""

    idle: int
    round_trips: int
    per_second: float
    outliers: int
    p99_ms: float
    max_ms: float


@dataclass
class Series:
    """One build's points. A CSV may have several at the same number of connections."""

    build: str
    version: str
    arch: str | None = None
    compiler: str | None = None
    points: list[Point] = field(default_factory=list)
    unfiltered: list[Unfiltered] = field(default_factory=list)
    """One for each point of a run. A CSV has none."""

    def candles(self) -> dict[int, Point]:
        """Merge the points at each number of connections: keep the extremes, and average the other fields."""
        repeats = defaultdict(list)
        for point in self.points:
            repeats[point.connections].append(point)
        return {
            connections: Point(
                connections,
                min(point.min_ms for point in points),
                fmean(point.q1_ms for point in points),
                fmean(point.median_ms for point in points),
                fmean(point.q3_ms for point in points),
                max(point.max_ms for point in points),
                fmean(point.avg_ms for point in points),
                fmean(point.stddev_ms for point in points),
            )
            for connections, points in sorted(repeats.items())
        }


@dataclass
class LatencyStudy:
    series: list[Series]
    scenario: str | None = None
    """None for a CSV."""
    params: dict[str, str] = field(default_factory=dict)
    """The scenario's parameters, except the number of idle listeners."""
