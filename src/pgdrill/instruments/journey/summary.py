"""Where a notification's latency goes."""

import statistics
from collections.abc import Iterator

from msgspec import Struct

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.journey.readings import Journeys
from pgdrill.instruments.result import Result, ResultPart
from pgdrill.instruments.spread import spread
from pgdrill.runs.schema import Notice

MIN_FOLLOWED_FOR_SLOWEST = 500  # With fewer, the slowest 1% are a handful of deliveries.
_MAX_GAP = 0.1  # between the sum of the stages and what the clients measured


class Stage(Struct):
    name: str
    mean_us: float
    p50_us: float
    p99_us: float
    slowest_us: float  # the mean among the slowest 1% of deliveries
    typical_us: float  # in the one delivery at the median
    slow_us: float  # in the one at the 99th percentile


class Journey(Struct):
    total_us: float | None  # the mean that the clients measured of every delivery, followed or not
    stages: list[Stage]
    followed: int
    unmatched: int

    def slowest_stage(self) -> tuple[Stage, float]:
        """Return the stage in which the slowest 1% lose most against the mean, and its share of all that they lose."""
        losses = [max(0, stage.slowest_us - stage.mean_us) for stage in self.stages]
        return self.stages[losses.index(max(losses))], max(losses) / (sum(losses) or 1)


def _journey(evidence: Evidence) -> Journey | None:
    readings = [reading for reading, _ in evidence.readings(Journeys) if reading.stages]
    if not readings:
        return None
    followed = [sum(count for *_, count in next(iter(reading.stages.values())).buckets) for reading in readings]
    fullest = readings[followed.index(max(followed))]
    stages = []
    for index, name in enumerate(fullest.stages):
        times = spread([reading.stages[name] for reading in readings])
        # A stage that a build lacks takes no time, and its percentiles are not rounded up.
        mean, p50, p99 = (times.mean_us, times.p50_us or 0, times.p99_us or 0) if times and times.mean_us else (0, 0, 0)
        slowest = statistics.fmean([reading.slowest[index] for reading in readings], followed)
        stages.append(Stage(name, mean, p50, p99, slowest, fullest.typical[index], fullest.slow[index]))
    measured = spread([reading.measured for reading in readings if reading.measured])
    unmatched = sum(reading.unmatched for reading in readings)
    return Journey(measured.mean_us if measured else None, stages, sum(followed), unmatched)


JOURNEY = ResultPart("journey", _journey)


def journey_warnings(result: Result, evidence: Evidence) -> Iterator[Notice]:
    journey = result.part(JOURNEY)
    if not (journey and journey.total_us):
        return
    sum_us = sum(stage.mean_us for stage in journey.stages)
    if abs(sum_us / journey.total_us - 1) > _MAX_GAP:
        yield Notice(
            "passes-disagree",
            f"The journey's stages add up to {sum_us:,.0f} us, and the clients measured {journey.total_us:,.0f}. "
            f"The {journey.unmatched:,} deliveries that could not be followed were not like the others.",
        )
