"""What a run of a twin says: the figures to hold against its server's, and what each fix gains."""

import numpy as np
from msgspec import Struct

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.intervals import estimate
from pgdrill.benchmark.metrics import get_metric
from pgdrill.benchmark.metrics.base import Series, quotient_series
from pgdrill.benchmark.results import Comparison
from pgdrill.errors import PgdrillError
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.result import Estimate
from pgdrill.instruments.waits.summary import busy_notifiers, lock_figures, queue_share
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import LoadFigures, Rehearsal, TwinCheck

_POINT, _CEILING, _OBSERVED = "load", "ceiling", "observed"  # the labels that a twin's script gives its points
_FAR_APART = 1.25


class Prediction(Struct, kw_only=True):
    fix: str  # or the baseline's name
    ceiling: Estimate = Estimate(None)  # commits a second
    gain: Estimate = Estimate(None)  # the ceiling over the baseline's
    latency_ms: Estimate = Estimate(None)  # a transaction's mean, at the server's rate or else at the ceiling
    cpu_us: Estimate = Estimate(None)  # of the whole server for one transaction, at the same rate
    gives_up: str = ""


class RehearsalResult(Struct, kw_only=True):
    agrees: bool
    checks: list[TwinCheck]
    differences: list[str]
    is_saturated: bool
    writers: int
    predictions: list[Prediction]  # none unless the twin agrees
    not_tried: dict[str, str]
    has_fewer_cpus: bool  # whether the twin had clearly fewer than the server
    drift: float | None  # the baseline's ceiling over that in the check, if they are far apart


def twin_figures(run: Run) -> tuple[LoadFigures, float]:
    """Return the baseline's figures at the server's rate, and its ceiling."""
    at_ceiling, at_rate = _points(run, run.manifest.builds[0].name)
    if not (at_ceiling and at_rate):
        raise PgdrillError("the twin's trial measured nothing")
    if at_ceiling.rests_on_busy_blocks and not run.manifest.allow_busy:
        raise PgdrillError(f"no prediction, because {at_ceiling.busy_cause}. Use a quiet host, or add --allow-busy")
    lock, loads = lock_figures(at_rate), at_rate.slices
    deliveries = [load.delivery for load in loads if load.delivery]
    figures = LoadFigures(
        commits_per_second=quotient((load.transactions, load.seconds) for load in loads),
        cpu_us=_cpu_us(at_rate).mean,
        deliveries=quotient((delivery.received, delivery.transactions) for delivery in deliveries),
        hold_us=lock.hold_us,
        flush_us=lock.flush_us,
        queue_share=queue_share(at_rate),
        busy_writers=busy_notifiers(at_rate),
        cpus=run.manifest.host.cpus,
    )
    return figures, _ceiling(at_ceiling).mean or 0


def rehearsal_result(run: Run, rehearsal: Rehearsal, comparisons: list[Comparison]) -> RehearsalResult:
    builds = [build.name for build in run.manifest.builds] if rehearsal.agrees else []
    predictions = [_prediction(run, name, rehearsal.gives_up.get(name, ""), comparisons) for name in builds]
    checks = {check.quantity: check for check in rehearsal.checks}
    cpus, rate, drift = checks.get("cpus"), checks.get("commits_per_second"), None
    if rehearsal.is_saturated and predictions and rate:
        drift = quotient([(predictions[0].ceiling.mean, rate.twin)])
    return RehearsalResult(
        agrees=rehearsal.agrees,
        checks=rehearsal.checks,
        differences=rehearsal.differences,
        is_saturated=rehearsal.is_saturated,
        writers=rehearsal.writers,
        predictions=predictions,
        not_tried=rehearsal.not_tried,
        has_fewer_cpus=bool(cpus and cpus.twin and cpus.server > _FAR_APART * cpus.twin),
        drift=drift if drift and max(drift, 1 / drift) > _FAR_APART else None,
    )


def _prediction(run: Run, build: str, gives_up: str, comparisons: list[Comparison]) -> Prediction:
    """A fix that lacks a verdict has no figures. Nor has the baseline, if no fix has any."""
    prediction = Prediction(fix=build, gives_up=gives_up)
    withheld = {comparison.other for comparison in comparisons if comparison.withheld}
    judged = [comparison for comparison in comparisons if comparison.other not in withheld]
    at_ceiling, at_rate = _points(run, build)
    if not (at_ceiling and at_rate and any(build in (comparison.base, comparison.other) for comparison in judged)):
        return prediction
    prediction.ceiling, prediction.cpu_us = _ceiling(at_ceiling), _cpu_us(at_rate)
    prediction.latency_ms = _pooled(get_metric("latency").series(at_rate))
    for comparison in judged:
        if (comparison.other, comparison.params.get(_POINT)) == (build, _CEILING):
            prediction.gain = Estimate(comparison.ratio, comparison.low, comparison.high)
    return prediction


def _points(run: Run, build: str) -> tuple[BenchmarkEvidence | None, BenchmarkEvidence | None]:
    """Return a build's evidence at its ceiling, and at the server's rate. For a saturated server they are one."""
    points = {cell.params.get(_POINT): BenchmarkEvidence.of(run, cell) for cell in run.cells() if cell.build == build}
    return points.get(_CEILING), points.get(_OBSERVED, points.get(_CEILING))


def _ceiling(evidence: BenchmarkEvidence) -> Estimate:
    return estimate(list(evidence.block_tps.values()))


def _cpu_us(evidence: BenchmarkEvidence) -> Estimate:
    """A fix may change how many notifications are sent, so CPU time is for one transaction."""
    used = evidence.block_cpu(per_transaction=True)
    return _pooled(quotient_series({number: (1e6 * cpu, count) for number, (cpu, count) in used.items()}))


def _pooled(series: Series) -> Estimate:
    """Return the value of all blocks together, which the run's other tables show, with the margin of the blocks."""
    by_block = estimate([series.value_of(row) for row in series.rows.values()])
    if by_block.mean is None or by_block.high is None:
        return by_block
    value, margin = series.value_of(np.sum(list(series.rows.values()), axis=0)), by_block.high - by_block.mean
    return Estimate(value, max(0, value - margin), value + margin)
