"""Find a run's ping-pong measurements, and turn their histograms into quartiles."""

import math
from bisect import bisect_right
from collections import Counter
from itertools import accumulate

from pgdrill.benchmark.studies.latency import LatencyStudy, Point, Series, Unfiltered
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Cell, Histogram

IDLE = "idle"
PLAYERS = 2
_FENCE = 1.5  # Tukey's, in interquartile ranges beyond the quartiles


def ping_pong_studies(run: Run) -> list[LatencyStudy]:
    """One study for each scenario and choice of its other parameters."""
    groups: dict[tuple[str, tuple[tuple[str, str], ...]], list[Cell]] = {}
    for cell in run.cells():
        if is_ping_pong(run, cell):
            rest = tuple(item for item in cell.params.items() if item[0] != IDLE)
            groups.setdefault((cell.scenario, rest), []).append(cell)
    return [LatencyStudy(_series(run, cells), scenario, dict(rest)) for (scenario, rest), cells in groups.items()]


def is_ping_pong(run: Run, cell: Cell) -> bool:
    return cell.params.get(IDLE, "").isdecimal() and bool(_histograms(run, cell))


def _histograms(run: Run, cell: Cell) -> list[Histogram]:
    found = (load.round_trips for side in run.blocks(cell).values() for load in side.slices)
    return [histogram for histogram in found if histogram and any(count for _, _, count in histogram.buckets)]


def _series(run: Run, cells: list[Cell]) -> list[Series]:
    builds = (run.part(cells[0]) or run.manifest).builds
    series = {build.name: Series(build.name, build.version, build.arch, build.compiler) for build in builds}
    for cell in sorted(cells, key=lambda cell: int(cell.params[IDLE])):
        point, unfiltered = describe_round_trips(int(cell.params[IDLE]), _histograms(run, cell))
        series[cell.build].points.append(point)
        series[cell.build].unfiltered.append(unfiltered)
    return [one for one in series.values() if one.points]


def describe_round_trips(idle: int, histograms: list[Histogram]) -> tuple[Point, Unfiltered]:
    """Pool the histograms. A round trip counts as the middle of its bucket."""
    every: Counter[float] = Counter()
    total_us = 0.0
    for histogram in histograms:
        for low, high, count in histogram.buckets:
            every[(low + high) / 2] += count
        total_us += histogram.total_us or sum((low + high) / 2 * count for low, high, count in histogram.buckets)
    every = +every

    q1, q3, p99 = _quantiles(every, 0.25, 0.75, 0.99)
    reach = _FENCE * (q3 - q1)
    kept = Counter({us: count for us, count in every.items() if q1 - reach <= us <= q3 + reach})
    mean = sum(us * count for us, count in kept.items()) / kept.total()
    variance = sum((us - mean) ** 2 * count for us, count in kept.items()) / kept.total()
    spread = [*_quantiles(kept, 0, 0.25, 0.5, 0.75, 1), mean, math.sqrt(variance)]
    count = every.total()
    return (
        Point(idle + PLAYERS, *(us / 1000 for us in spread)),
        Unfiltered(idle, count, count / total_us * 1e6, count - kept.total(), p99 / 1000, max(every) / 1000),
    )


def _quantiles(counts: Counter[float], *fractions: float) -> list[float]:
    """As PostgreSQL's percentile_cont: between the two nearest values."""
    values = sorted(counts)
    ends = list(accumulate(counts[value] for value in values))

    def at(rank: float) -> float:
        below, above = (values[bisect_right(ends, whole)] for whole in (math.floor(rank), math.ceil(rank)))
        return below + (above - below) * (rank % 1)

    return [at(fraction * (ends[-1] - 1)) for fraction in fractions]
