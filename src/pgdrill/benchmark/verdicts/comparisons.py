"""Which build is better: within one run, or across two."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.intervals import Ratio
from pgdrill.benchmark.metrics import COST_METRICS, get_metric
from pgdrill.benchmark.metrics.series import Series, paired, unpaired
from pgdrill.benchmark.results import Comparison, MetricRatio
from pgdrill.benchmark.verdicts.load_checks import busy_host_cause, throughput_doubts
from pgdrill.benchmark.verdicts.validity import invalid_builds
from pgdrill.errors import PgdrillError
from pgdrill.runs.changes import changed_patches, changed_scenario_files, same_host
from pgdrill.runs.names import workload_label
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import BuildInfo, Notice

_TRAITS = {"arch": "architecture", "compiler": "compiler", "flags": "flags", "assertions": "assertions"}


_Method = Callable[[Series, Series, float], tuple[Ratio, int] | None]


def compare_builds(
    run: Run, looks: int = 1, *, only: tuple[str, dict[str, str]] | None = None, metric: str | None = None
) -> list[Comparison]:
    """Each build against the first. Intervals allow for all of the run's comparisons, each made `looks` times.

    `only` names a workload. With `metric`, there are only the metrics that it stands for.
    """
    baseline = run.manifest.builds[0] if run.manifest.builds else None
    pairs = [
        (BenchmarkEvidence.of(run, replace(cell, build=baseline.name)), BenchmarkEvidence.of(run, cell))
        for cell in run.cells()
        if baseline and cell.build != baseline.name
    ]
    pairs = [(base, other) for base, other in pairs if base.block_tps.keys() & other.block_tps.keys()]
    invalid, comparisons = invalid_builds(run), []
    for base, other in pairs:
        if not only or (other.cell.scenario == only[0] and only[1].items() <= other.cell.params.items()):
            names = (base.cell.build, other.cell.build)
            comparison = _comparison(base, other, names, paired, len(pairs) * looks, metric)
            fault = invalid.get(other.cell.build) or invalid.get(base.cell.build)
            comparisons.append(_unless_withheld(comparison, base, other, fault))
    return comparisons


def compare_runs(first: Run, second: Run) -> list[Comparison]:
    """Each build of the second run against its namesake in the first, or else against the first's baseline."""
    names = [build.name for build in first.manifest.builds]
    pairs = [
        (
            BenchmarkEvidence.of(first, cell if cell.build in names else replace(cell, build=names[0])),
            BenchmarkEvidence.of(second, cell),
        )
        for cell in (second.cells() if names else [])
    ]
    if not (pairs := [(base, other) for base, other in pairs if base.block_tps and other.block_tps]):
        raise PgdrillError(f"{first.path} and {second.path} have timed no scenario in common")
    labels = [run.path.resolve().name for run in (first, second)]
    labels = labels if labels[0] != labels[1] else ["first", "second"]
    found, invalid_before, invalid_after = [], invalid_builds(first), invalid_builds(second)
    for base, other in pairs:
        sides = (f"{labels[0]}/{base.cell.build}", f"{labels[1]}/{other.cell.build}")
        one = _comparison(base, other, sides, unpaired, len(pairs), None)
        one.warnings = [*_apart(base, other), *_unlike_conditions(base, other), *one.warnings]
        fault = invalid_after.get(other.cell.build) or invalid_before.get(base.cell.build)
        found.append(_unless_withheld(one, base, other, fault))
    return found


def judged_by(comparison: Comparison, metric: str) -> tuple[str, ...]:
    """A load at a fixed rate has the tps that it was given."""
    return ("latency", "cpu") if metric == "tps" and comparison.throttled else (metric,)


def ratios_of(comparison: Comparison, metric: str) -> dict[str, Ratio | None]:
    """Of the metrics by which it is judged. None for one that was not measured."""
    found = {
        name: comparison if name == "tps" else comparison.metrics.get(name) for name in judged_by(comparison, metric)
    }
    return {name: Ratio(one.ratio, one.low, one.high) if one and one.ratio else None for name, one in found.items()}


def _comparison(
    base: BenchmarkEvidence,
    other: BenchmarkEvidence,
    names: tuple[str, str],
    method: _Method,
    allowance: int,
    metric: str | None,
) -> Comparison:
    found = method(get_metric("tps").series(base), get_metric("tps").series(other), allowance)
    assert found
    tps, blocks = found
    throttled = any(side.conditions.throttled for side in (base, other))
    comparison = Comparison(
        scenario=other.cell.scenario,
        params=other.cell.params,
        base=names[0],
        other=names[1],
        ratio=tps.value,
        low=tps.low,
        high=tps.high,
        verdict="unclear" if throttled else tps.verdict,
        blocks=blocks,
        throttled=throttled,
        warnings=[*_unlike(base.build, other.build), *_doubts(base, names[0]), *_doubts(other, names[1])],
    )
    wanted = [name for name in COST_METRICS if not metric or name in judged_by(comparison, metric)]
    # A metric that only mirrors the tps gives chance no further try.
    independent = [name for name in wanted if throttled or not get_metric(name).mirrors_tps]
    for name in wanted:
        cost = get_metric(name)
        tries = allowance * len(independent) if name in independent else allowance
        before, after = cost.series(base), cost.series(other)
        if before.unit == after.unit and (found := method(before, after, tries)):
            ratio = found[0]
            comparison.metrics[name] = MetricRatio(
                ratio=ratio.value, low=ratio.low, high=ratio.high, verdict=ratio.cost_verdict
            )
    return comparison


def _unless_withheld(
    comparison: Comparison, base: BenchmarkEvidence, other: BenchmarkEvidence, fault: str | None
) -> Comparison:
    """A ratio that would mislead is not given at all. `fault` says why one of the builds is invalid."""
    without_ratios = replace(comparison, ratio=None, low=None, high=None, metrics={})
    if fault:
        return replace(without_ratios, verdict="invalid", withheld=fault)
    for side in (base, other):
        if any(notice.id == "inputs-changed" for notice in side.run.manifest.warnings):
            return replace(without_ratios, verdict="unclear", withheld="its SQL was edited during the run")
        if side.rests_on_busy_blocks and not side.run.manifest.allow_busy:
            reason = f"{busy_host_cause(side)}. Measure on a quiet host, or add --allow-busy"
            return replace(without_ratios, verdict="unclear", withheld=reason)
    return comparison


def _unlike(base: BuildInfo, other: BuildInfo) -> Iterator[Notice]:
    if base.build_id and base.build_id == other.build_id:
        return
    values = {word: (getattr(base, trait), getattr(other, trait)) for trait, word in _TRAITS.items()}
    if differing := [word for word, pair in values.items() if None not in pair and pair[0] != pair[1]]:
        yield Notice(
            "unlike-builds",
            f"{base.name} and {other.name} differ in {', '.join(differing)}, so the ratio is not of their code alone.",
        )
    elif unknown := [word for word, pair in values.items() if None in pair]:
        yield Notice(
            "unlike-builds",
            f"Nothing shows that {base.name} and {other.name} are alike in {', '.join(unknown)}.",
        )


def _doubts(evidence: BenchmarkEvidence, name: str) -> Iterator[Notice]:
    for notice in throughput_doubts(evidence):
        yield Notice(
            notice.id, f"{name} on {workload_label(evidence.cell.scenario, evidence.cell.params)}: {notice.text}"
        )


def _unlike_conditions(base: BenchmarkEvidence, other: BenchmarkEvidence) -> Iterator[Notice]:
    one, two = base.conditions, other.conditions
    if (one.method, one.pin) != (two.method, two.pin):
        yield Notice(
            "different-conditions",
            f"One load was {one.method} ({one.placement}) and the other {two.method} ({two.placement}). "
            "That alone changes the tps.",
        )


def _apart(base: BenchmarkEvidence, other: BenchmarkEvidence) -> Iterator[Notice]:
    one, two, scenario = base.run.manifest, other.run.manifest, other.cell.scenario
    yield Notice(
        "separate-runs",
        "These ran at different times, and the interval does not cover the machine's drift between them. "
        "For a verdict that holds, put both builds in one run.",
    )
    hosts = (base.run.part(base.cell) or one).host, (other.run.part(other.cell) or two).host
    if hosts[0] and hosts[1] and not same_host(hosts[0], hosts[1]):
        yield Notice(
            "different-hosts",
            "The runs come from different hosts, kernels or CPU settings, so the ratio compares those too.",
        )
    if one.settings | base.build.settings != two.settings | other.build.settings:
        yield Notice("different-settings", "The runs used different server settings.")
    if files := changed_scenario_files(one, two, scenario):
        yield Notice(
            "different-scenarios",
            f"{scenario} is not the same load in both runs, so the ratio is not of the builds. "
            f"What differs: {', '.join(files)}.",
        )
    if base.cell.build == other.cell.build and (patches := changed_patches(one, two, other.cell.build)):
        yield Notice("different-patches", f"The patches of {other.cell.build} differ: {', '.join(patches)}.")
