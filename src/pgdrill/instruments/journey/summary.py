"""Where a notification's latency goes."""

import statistics

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Journey, Stage
from pgdrill.instruments.spread import spread
from pgdrill.runs.schema import Journeys


def journey(evidence: Evidence) -> Journey | None:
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
