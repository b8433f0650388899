"""Where a notification's latency goes."""

import statistics
from collections.abc import Iterator

from msgspec import Struct

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.journey.readings import Journeys
from pgdrill.instruments.result import Result, ResultPart
from pgdrill.instruments.spread import spread
from pgdrill.runs.schema import Notice

_MAX_GAP = 0.1  # between the sum of the stages and what the clients measured


class Stage(Struct, kw_only=True):
    name: str
    mean_us: float
    p50_us: float
    p99_us: float
    slowest_us: float  # the mean among the slowest 1% of deliveries
    typical_us: float  # in the one delivery at the median
    slow_us: float  # in the one at the 99th percentile


class Journey(Struct, kw_only=True):
    total_us: float | None  # the mean that the clients measured of every delivery, followed or not
    stages: list[Stage]
    followed: int
    unmatched: int


def _journey(evidence: Evidence) -> Journey | None:
    if not (found := [reading for reading, _ in evidence.readings(Journeys) if reading.stages]):
        return None
    counts = [sum(count for *_, count in next(iter(one.stages.values())).buckets) for one in found]
    fullest = found[counts.index(max(counts))]
    stages = []
    for place, name in enumerate(fullest.stages):
        its = spread([one.stages[name] for one in found])
        assert its
        stages.append(
            Stage(
                name=name,
                mean_us=its.mean_us or 0,
                p50_us=(its.mean_us and its.p50_us) or 0,  # a stage that a build lacks is not rounded up
                p99_us=(its.mean_us and its.p99_us) or 0,
                slowest_us=statistics.fmean([one.slowest[place] for one in found], counts),
                typical_us=fullest.typical[place],
                slow_us=fullest.slow[place],
            )
        )
    measured = spread([one.measured for one in found if one.measured])
    return Journey(
        total_us=measured.mean_us if measured else None,
        stages=stages,
        followed=sum(counts),
        unmatched=sum(one.unmatched for one in found),
    )


JOURNEY = ResultPart("journey", _journey)


def journey_warnings(result: Result, evidence: Evidence) -> Iterator[Notice]:
    journey = result.part(JOURNEY)
    if not (journey and journey.total_us):
        return
    stages = sum(stage.mean_us for stage in journey.stages)
    if abs(stages / journey.total_us - 1) > _MAX_GAP:
        yield Notice(
            "passes-disagree",
            f"The journey's stages add up to {stages:,.0f} us, and the clients measured {journey.total_us:,.0f}. "
            f"The {journey.unmatched:,} deliveries that could not be followed were not like the others.",
        )
