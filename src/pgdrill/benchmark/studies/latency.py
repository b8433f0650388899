"""Ping-pong latency by number of connections: from a run's histograms, or from pg-bench-listen-notify's CSV."""

import math
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from operator import attrgetter
from statistics import fmean

from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Cell, Histogram

_AVERAGED_FIELDS = ("q1_ms", "median_ms", "q3_ms", "avg_ms", "stddev_ms")
_IDLE = "idle"
_ACTIVE_CONNECTIONS = 2
_FENCE = 1.5  # Tukey's, in interquartile ranges beyond the quartiles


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
    unfiltered: list[Unfiltered] = field(default_factory=list)  # one for each point of a run; none for a CSV

    def candles(self) -> dict[int, Point]:
        """Merge the points at each number of connections: keep the extremes, and average the other fields."""
        candles, connections_of = {}, attrgetter("connections")
        for connections, repeats in groupby(sorted(self.points, key=connections_of), connections_of):
            points = list(repeats)
            means = {name: fmean(map(attrgetter(name), points)) for name in _AVERAGED_FIELDS}
            low, high = min(point.min_ms for point in points), max(point.max_ms for point in points)
            candles[connections] = Point(connections, min_ms=low, max_ms=high, **means)
        return candles


@dataclass
class LatencyStudy:
    series: list[Series]
    scenario: str | None = None  # None for a CSV
    params: dict[str, str] = field(default_factory=dict)  # the scenario's, except the number of idle listeners


def ping_pong_studies(run: Run) -> list[LatencyStudy]:
    """Return a study for each scenario and choice of its other parameters."""
    groups: dict[tuple[str, tuple[tuple[str, str], ...]], list[Cell]] = {}
    for cell in run.cells():
        if is_ping_pong(run, cell):
            rest = tuple(item for item in cell.params.items() if item[0] != _IDLE)
            groups.setdefault((cell.scenario, rest), []).append(cell)
    return [LatencyStudy(_series(run, cells), scenario, dict(rest)) for (scenario, rest), cells in groups.items()]


def is_ping_pong(run: Run, cell: Cell) -> bool:
    return cell.params.get(_IDLE, "").isdecimal() and bool(_histograms(run, cell))


def _histograms(run: Run, cell: Cell) -> list[Histogram]:
    histograms = (load.round_trips for side in run.blocks(cell).values() for load in side.slices)
    return [histogram for histogram in histograms if histogram and any(count for _, _, count in histogram.buckets)]


def _series(run: Run, cells: list[Cell]) -> list[Series]:
    builds = (run.part(cells[0]) or run.manifest).builds
    series = {build.name: Series(build.name, build.version, build.arch, build.compiler) for build in builds}
    for cell in sorted(cells, key=lambda cell: int(cell.params[_IDLE])):
        point, unfiltered = describe_round_trips(int(cell.params[_IDLE]), _histograms(run, cell))
        series[cell.build].points.append(point)
        series[cell.build].unfiltered.append(unfiltered)
    return [build_series for build_series in series.values() if build_series.points]


def describe_round_trips(idle: int, histograms: list[Histogram]) -> tuple[Point, Unfiltered]:
    """Pool the histograms. A round trip counts as the middle of its bucket."""
    pooled: Counter[float] = Counter()
    total_us = 0.0
    for histogram in histograms:
        for low, high, count in histogram.buckets:
            pooled[(low + high) / 2] += count
        total_us += histogram.total_us or sum((low + high) / 2 * count for low, high, count in histogram.buckets)
    pooled = +pooled  # This drops the empty buckets.

    q1, q3, p99 = _quantiles(pooled, 0.25, 0.75, 0.99)
    reach = _FENCE * (q3 - q1)
    kept = Counter({us: count for us, count in pooled.items() if q1 - reach <= us <= q3 + reach})
    mean = sum(us * count for us, count in kept.items()) / kept.total()
    variance = sum((us - mean) ** 2 * count for us, count in kept.items()) / kept.total()
    spread = [*_quantiles(kept, 0, 0.25, 0.5, 0.75, 1), mean, math.sqrt(variance)]
    point, count = Point(idle + _ACTIVE_CONNECTIONS, *(us / 1000 for us in spread)), pooled.total()
    return point, Unfiltered(idle, count, count / total_us * 1e6, count - kept.total(), p99 / 1000, max(pooled) / 1000)


def _quantiles(counts: Counter[float], *fractions: float) -> list[float]:
    """Interpolate between the two nearest values, as PostgreSQL's percentile_cont does."""
    values = sorted(counts)
    ends = list(accumulate(counts[value] for value in values))

    def at(rank: float) -> float:
        below, above = (values[bisect_right(ends, whole)] for whole in (math.floor(rank), math.ceil(rank)))
        return below + (above - below) * (rank % 1)

    return [at(fraction * (ends[-1] - 1)) for fraction in fractions]
