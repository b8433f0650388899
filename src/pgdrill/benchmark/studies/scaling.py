"""Fit median latency to the number of connections, and say when the line should not be trusted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, linear_regression

from pgdrill.benchmark.studies.latency import LatencyStudy, Point, Series
from pgdrill.runs.schema import Notice

MIN_CONNECTIONS = 100
_MIN_R2 = 0.9
_MIN_BEND = 0.25  # the difference of two slopes, as a fraction of the steeper one
_MIN_BEND_ERRORS = 3  # the same difference, in standard errors
_ASSUMED_SCATTER = 0.05  # as a fraction of a median; used when there are too few points to measure the scatter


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
    line: Line | None  # None if there are fewer than two different numbers of connections
    r2: float | None  # None if there is no line, or if every median is the same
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
    return Scaling(study, min_connections, fits, list(_unlike_build_warnings(study.series)))


def _fit(series: Series, min_connections: int) -> Fit:
    points = [point for point in series.points if point.connections >= min_connections]
    counts = sorted({point.connections for point in points})
    if len(counts) < 2:
        problem = f"a line needs two numbers of connections from {min_connections:,} up, and it has {len(counts)}"
        advice = "Measure more, or give `pgdrill scaling` a lower --min-connections."
        warnings = [Notice("no-fit", f"{series.build} has no fit: {problem}. {advice}")]
        return Fit(series, len(points), None, None, warnings)
    line, r2 = _fit_line(points), None
    if len({point.median_ms for point in points}) > 1:
        mean = fmean(point.median_ms for point in points)
        unexplained = sum((point.median_ms - line.at(point.connections)) ** 2 for point in points)
        r2 = max(0, 1 - unexplained / sum((point.median_ms - mean) ** 2 for point in points))
    warning = _fit_warning(series, points, counts, r2)
    return Fit(series, len(points), line, r2, [warning] if warning else [])


def _fit_warning(series: Series, fitted: list[Point], counts: list[int], r2: float | None) -> Notice | None:
    if r2 is not None and r2 < _MIN_R2:
        advice = "Latency is flat, noisy or curved, so do not quote the slope alone."
        return Notice("poor-fit", f"{series.build}: a line fits badly (R squared {r2:.4f}). {advice}")
    middle = counts[len(counts) // 2]
    lower_half = [point for point in fitted if point.connections <= middle]
    upper_half = [point for point in fitted if point.connections >= middle]
    if bend := _describe_bend(lower_half, upper_half):
        return Notice("bent-fit", f"{series.build}: the slope bends, so one line misleads: {bend}.")
    if len(counts) == 2:
        text = f"{series.build}: the line joins just two numbers of connections, so it cannot show a bend."
        return Notice("few-points", text)
    if bend := _describe_bend([point for point in series.points if point.connections <= counts[0]], fitted):
        return Notice("bent-fit", f"{series.build}: the line does not hold for few connections: {bend}.")
    return None


def _fit_line(points: list[Point]) -> Line:
    slope, intercept = linear_regression([point.connections for point in points], [point.median_ms for point in points])
    return Line(slope * 1000, intercept)


def _describe_bend(left: list[Point], right: list[Point]) -> str | None:
    """Describe the slopes of two ranges of points if they differ widely, and by more than scatter explains."""
    if any(len({point.connections for point in side}) < 2 for side in (left, right)):
        return None
    first, second = _fit_line(left), _fit_line(right)
    # Scatter grows with latency, so it is measured as a fraction of it.
    residuals = [
        line.at(point.connections) / point.median_ms - 1
        for side, line in ((left, first), (right, second))
        for point in side
        if point.median_ms
    ]
    degrees_of_freedom = len(residuals) - 4  # two lines pass through any four points
    scatter = _ASSUMED_SCATTER
    if degrees_of_freedom > 1:
        scatter = math.sqrt(sum(residual**2 for residual in residuals) / degrees_of_freedom)
    error = scatter * math.hypot(_slope_sensitivity(left), _slope_sensitivity(right))
    steeper = max(abs(first.slope_us), abs(second.slope_us))
    if abs(first.slope_us - second.slope_us) <= max(_MIN_BEND * steeper, _MIN_BEND_ERRORS * error, 0.001):
        return None
    corner = min(point.connections for point in right)
    return f"a connection adds {first.slope_us:.3f} us up to {corner:,}, and {second.slope_us:.3f} us beyond"


def _slope_sensitivity(points: list[Point]) -> float:
    """Return the slope's standard error in microseconds, supposing that each median had an error of 100%."""
    centre = fmean(point.connections for point in points)
    spread = sum((point.connections - centre) ** 2 for point in points)
    return 1000 * math.hypot(*((point.connections - centre) * point.median_ms for point in points)) / spread


def _unlike_build_warnings(all_series: list[Series]) -> Iterator[Notice]:
    for field, trait in (("arch", "architecture"), ("compiler", "compiler")):
        if len({getattr(series, field) for series in all_series} - {None}) > 1:
            groups: dict[str, list[str]] = {}
            for series in all_series:
                groups.setdefault(getattr(series, field) or "not stated", []).append(series.build)
            listing = "; ".join(f"{', '.join(builds)}: {value}" for value, builds in groups.items())
            text = f"The builds differ in {trait}, so a difference in latency need not come from their code. {listing}."
            yield Notice("unlike-builds", text)
