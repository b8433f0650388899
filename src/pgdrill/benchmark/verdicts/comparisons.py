"""Which build is better: within one run, or across two."""

from collections.abc import Iterator

from msgspec.structs import replace

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.intervals import Ratio
from pgdrill.benchmark.metrics import COST_METRICS, get_metric
from pgdrill.benchmark.metrics.base import paired, unpaired
from pgdrill.benchmark.results import Comparison, MetricRatio, MetricVerdict, Verdict
from pgdrill.benchmark.verdicts.validity import invalid_builds, throughput_doubts
from pgdrill.errors import PgdrillError
from pgdrill.runs.changes import changed_patches, changed_scenario_files, same_host
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import BuildInfo, Notice

_BUILD_TRAITS = {"arch": "architecture", "compiler": "compiler", "flags": "flags", "assertions": "assertions"}
_AS_COST: dict[Verdict, MetricVerdict] = {"faster": "worse", "slower": "better", "same": "same", "unclear": "unclear"}


def compare_builds(
    run: Run, interim_analyses: int = 1, *, only: tuple[str, dict[str, str]] | None = None, metric: str | None = None
) -> list[Comparison]:
    """Compare each build with the first, on all workloads or `only` one, and by all metrics or those of `metric`.

    Intervals allow for all of the run's comparisons, each repeated in every interim analysis of a sequential test.
    """
    pairs = [(other.baseline(), other) for other in BenchmarkEvidence.of_all_cells(run) if not other.is_baseline]
    pairs = [(base, other) for base, other in pairs if base.block_tps.keys() & other.block_tps.keys()]
    invalid, comparisons = invalid_builds(run), []
    for base, other in pairs:
        if not only or (other.cell.scenario == only[0] and only[1].items() <= other.cell.params.items()):
            names = [base.cell.build, other.cell.build]
            comparison = _compare(base, other, names, len(pairs) * interim_analyses, metric)
            fault = invalid.get(other.cell.build) or invalid.get(base.cell.build)
            comparisons.append(_withhold_if_misleading(comparison, base, other, fault))
    return comparisons


def compare_runs(first: Run, second: Run) -> list[Comparison]:
    """Compare each build of the second run with its namesake in the first, or else with the first's baseline."""
    builds, pairs = [build.name for build in first.manifest.builds], []
    for other in BenchmarkEvidence.of_all_cells(second):
        base = BenchmarkEvidence.of(first, other.cell)
        if builds and other.cell.build not in builds:
            base = base.baseline()
        if builds and base.block_tps and other.block_tps:
            pairs.append((base, other))
    if not pairs:
        raise PgdrillError(f"{first.path} and {second.path} have timed no scenario in common")
    run_names = [run.path.resolve().name for run in (first, second)]
    if run_names[0] == run_names[1]:
        run_names = ["first", "second"]
    comparisons, invalid_before, invalid_after = [], invalid_builds(first), invalid_builds(second)
    for base, other in pairs:
        names = [f"{run_names[0]}/{base.cell.build}", f"{run_names[1]}/{other.cell.build}"]
        comparison = _compare(base, other, names, len(pairs), metric=None)
        comparison.warnings = [*_run_differences(base, other), *comparison.warnings]
        fault = invalid_after.get(other.cell.build) or invalid_before.get(base.cell.build)
        comparisons.append(_withhold_if_misleading(comparison, base, other, fault))
    return comparisons


def judged_ratios(comparison: Comparison, metric: str) -> dict[str, Ratio | None]:
    """Return the ratio of each metric that `metric` stands for, or None for one that was not measured."""
    measured: dict[str, Comparison | MetricRatio] = {"tps": comparison, **comparison.metrics}
    ratios = {name: Ratio(entry.ratio, entry.low, entry.high) for name, entry in measured.items() if entry.ratio}
    return {name: ratios.get(name) for name in _judged_by(metric, comparison.throttled)}


def _judged_by(metric: str, throttled: bool) -> tuple[str, ...]:
    """A load at a fixed rate has the tps that it was given, so its latency and CPU time stand in."""
    return ("latency", "cpu") if metric == "tps" and throttled else (metric,)


def _compare(
    base: BenchmarkEvidence, other: BenchmarkEvidence, names: list[str], tests: int, metric: str | None
) -> Comparison:
    """Compare two cells, with intervals that allow for `tests` comparisons. Only the blocks of one run are paired."""
    ratio_of = paired if base.run is other.run else unpaired
    compared = ratio_of(get_metric("tps").series(base), get_metric("tps").series(other), tests)
    assert compared
    tps, blocks = compared
    throttled = base.conditions.throttled or other.conditions.throttled
    verdict = "unclear" if throttled else tps.verdict
    comparison = Comparison(other.cell.scenario, other.cell.params, names[0], names[1], *tps, verdict, blocks)
    comparison.throttled, comparison.warnings = throttled, list(_build_differences(base.build, other.build))
    for side, name in zip((base, other), names, strict=True):
        for doubt in throughput_doubts(side):
            comparison.warnings.append(Notice(doubt.id, f"{name} on {side.workload}: {doubt.text}"))
    costs = {name: get_metric(name) for name in COST_METRICS if not metric or name in _judged_by(metric, throttled)}
    # A metric that only mirrors the tps is not a further test.
    independent = [name for name, cost in costs.items() if throttled or not cost.mirrors_tps]
    for name, cost in costs.items():
        before, after = cost.series(base), cost.series(other)
        cost_tests = tests * len(independent) if name in independent else tests
        if before.unit == after.unit and (compared := ratio_of(before, after, cost_tests)):
            ratio, _ = compared
            comparison.metrics[name] = MetricRatio(*ratio, _AS_COST[ratio.verdict])
    return comparison


def _withhold_if_misleading(
    comparison: Comparison, base: BenchmarkEvidence, other: BenchmarkEvidence, fault: str | None
) -> Comparison:
    """Return the comparison, without its ratios if they would mislead. `fault` says why a build is invalid."""
    without_ratios = replace(comparison, ratio=None, low=None, high=None, metrics={}, verdict="unclear")
    if fault:
        return replace(without_ratios, verdict="invalid", withheld=fault)
    for side in (base, other):
        if any(notice.id == "inputs-changed" for notice in side.run.manifest.warnings):
            return replace(without_ratios, withheld="its SQL was edited during the run")
        if side.rests_on_busy_blocks and not side.run.manifest.allow_busy:
            return replace(without_ratios, withheld=f"{side.busy_cause}. Measure on a quiet host, or add --allow-busy")
    return comparison


def _build_differences(base: BuildInfo, other: BuildInfo) -> Iterator[Notice]:
    if base.build_id and base.build_id == other.build_id:
        return
    both = f"{base.name} and {other.name}"
    values = {word: (getattr(base, trait), getattr(other, trait)) for trait, word in _BUILD_TRAITS.items()}
    values["build options"] = base.options, other.options
    if differing := ", ".join(word for word, pair in values.items() if None not in pair and pair[0] != pair[1]):
        yield Notice("unlike-builds", f"{both} differ in {differing}, so the ratio is not of their code alone.")
    elif unknown := ", ".join(word for word, pair in values.items() if None in pair):
        yield Notice("unlike-builds", f"Nothing shows that {both} are alike in {unknown}.")


def _run_differences(base: BenchmarkEvidence, other: BenchmarkEvidence) -> Iterator[Notice]:
    first, second, scenario = base.run.manifest, other.run.manifest, other.cell.scenario
    problem = "These ran at different times, and the interval does not cover the machine's drift between them."
    yield Notice("separate-runs", f"{problem} For a verdict that holds, put both builds in one run.")
    base_host, other_host = (base.run.part(base.cell) or first).host, (other.run.part(other.cell) or second).host
    if base_host and other_host and not same_host(base_host, other_host):
        text = "The runs come from different hosts, kernels or CPU settings, so the ratio compares those too."
        yield Notice("different-hosts", text)
    if first.settings | base.build.settings != second.settings | other.build.settings:
        yield Notice("different-settings", "The runs used different server settings.")
    if files := changed_scenario_files(first, second, scenario):
        problem = f"{scenario} is not the same load in both runs, so the ratio is not of the builds."
        yield Notice("different-scenarios", f"{problem} What differs: {', '.join(files)}.")
    if base.cell.build == other.cell.build and (patches := changed_patches(first, second, other.cell.build)):
        yield Notice("different-patches", f"The patches of {other.cell.build} differ: {', '.join(patches)}.")
    before, after = base.conditions, other.conditions
    if before.transport != after.transport:
        problem = f"The clients connected by {before.transport} in one run, and by {after.transport} in the other."
        yield Notice("different-conditions", f"{problem} That alone changes the tps.")
    if (before.method, before.pin) != (after.method, after.pin):
        problem = f"One load was {before.method} ({before.placement}) and the other {after.method} ({after.placement})."
        yield Notice("different-conditions", f"{problem} That alone changes the tps.")
