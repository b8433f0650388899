"""Fit median latency to the number of connections, and say when the line should not be trusted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, linear_regression

from pgdrill.benchmark.studies.latency import LatencyStudy, Point, Series
from pgdrill.runs.schema import Notice

MIN_CONNECTIONS = 100

_GOOD_R2 = 0.9
_BEND = 0.25  # of the steeper slope
_BEND_ERRORS = 3  # standard errors
_ASSUMED_SCATTER = 0.05  # of a median, where there are too few to measure it


@dataclass(frozen=True)
class Line:
    slope_us: float
    intercept_ms: float

    def at(self, connections: float) -> float:
        return self.intercept_ms + self.slope_us * connections / 1000


@dataclass(frozen=True)
class Fit:
    series: Series
    points: int
    line: Line | None
    """None without two different numbers of connections."""
    r2: float | None
    """None too when every median is the same."""
    warnings: list[Notice]


@dataclass(frozen=True)
class Scaling:
    study: LatencyStudy
    min_connections: int
    fits: list[Fit]
    unlike: list[Notice]

    @property
    def warnings(self) -> list[Notice]:
        return [*self.unlike, *(warning for fit in self.fits for warning in fit.warnings)]


def fit_study(study: LatencyStudy, min_connections: int = MIN_CONNECTIONS) -> Scaling:
    fits = [_fit(series, min_connections) for series in study.series]
    return Scaling(study, min_connections, fits, list(_unlike(study.series)))


def _fit(series: Series, min_connections: int) -> Fit:
    points = [point for point in series.points if point.connections >= min_connections]
    counts = sorted({point.connections for point in points})
    if len(counts) < 2:
        text = (
            f"{series.build} has no fit: a line needs two numbers of connections from {min_connections:,} up, and it "
            f"has {len(counts)}. Measure more, or give `pgdrill scaling` a lower --min-connections."
        )
        return Fit(series, len(points), None, None, [Notice("no-fit", text)])

    line = _line(points)
    r2 = _r2(points, line)
    return Fit(series, len(points), line, r2, [doubt] if (doubt := _doubt(series, points, counts, r2)) else [])


def _doubt(series: Series, fitted: list[Point], counts: list[int], r2: float | None) -> Notice | None:
    if r2 is not None and r2 < _GOOD_R2:
        return Notice(
            "poor-fit",
            f"{series.build}: a line fits badly (R squared {r2:.4f}). Latency is flat, noisy or curved, "
            "so do not quote the slope alone.",
        )
    middle = counts[len(counts) // 2]
    if bend := _bend([p for p in fitted if p.connections <= middle], [p for p in fitted if p.connections >= middle]):
        return Notice("bent-fit", f"{series.build}: the slope bends, so one line misleads: {bend}.")
    if len(counts) == 2:
        return Notice(
            "few-points", f"{series.build}: the line joins just two numbers of connections, so it cannot show a bend."
        )
    if bend := _bend([point for point in series.points if point.connections <= counts[0]], fitted):
        return Notice("bent-fit", f"{series.build}: the line does not hold for few connections: {bend}.")
    return None


def _line(points: list[Point]) -> Line:
    slope, intercept = linear_regression([p.connections for p in points], [p.median_ms for p in points])
    return Line(slope * 1000, intercept)


def _r2(points: list[Point], line: Line) -> float | None:
    if len({point.median_ms for point in points}) == 1:
        return None
    mean = fmean(point.median_ms for point in points)
    unexplained = sum((point.median_ms - line.at(point.connections)) ** 2 for point in points)
    return max(0, 1 - unexplained / sum((point.median_ms - mean) ** 2 for point in points))


def _bend(left: list[Point], right: list[Point]) -> str | None:
    """Describe the slopes of two stretches, if they differ by much, and by more than their scatter explains."""
    if any(len({point.connections for point in side}) < 2 for side in (left, right)):
        return None
    first, second = _line(left), _line(right)
    # Scatter grows with latency, so it is measured as a fraction of it.
    misses = [
        line.at(point.connections) / point.median_ms - 1
        for side, line in ((left, first), (right, second))
        for point in side
        if point.median_ms
    ]
    spare = len(misses) - 4  # two lines pass through any four points
    scatter = math.sqrt(sum(miss**2 for miss in misses) / spare) if spare > 1 else _ASSUMED_SCATTER
    error = scatter * math.hypot(_slope_sensitivity(left), _slope_sensitivity(right))
    steeper = max(abs(first.slope_us), abs(second.slope_us))
    if abs(first.slope_us - second.slope_us) <= max(_BEND * steeper, _BEND_ERRORS * error, 0.001):
        return None
    corner = min(point.connections for point in right)
    return f"a connection adds {first.slope_us:.3f} us up to {corner:,}, and {second.slope_us:.3f} us beyond"


def _slope_sensitivity(points: list[Point]) -> float:
    """The slope's standard error in microseconds, if each median's were as large as the median."""
    centre = fmean(point.connections for point in points)
    spread = sum((point.connections - centre) ** 2 for point in points)
    return 1000 * math.hypot(*((point.connections - centre) * point.median_ms for point in points)) / spread


def _unlike(series: list[Series]) -> Iterator[Notice]:
    for trait, values in (
        ("architecture", [one.arch for one in series]),
        ("compiler", [one.compiler for one in series]),
    ):
        if len(set(values) - {None}) > 1:
            groups: dict[str, list[str]] = {}
            for one, value in zip(series, values, strict=True):
                groups.setdefault(value or "not stated", []).append(one.build)
            listing = "; ".join(f"{', '.join(builds)}: {value}" for value, builds in groups.items())
            yield Notice(
                "unlike-builds",
                f"The builds differ in {trait}, so a difference in latency need not come from their code. {listing}.",
            )
