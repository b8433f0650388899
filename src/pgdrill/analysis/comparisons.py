"""Which build is faster: within one run, or across two."""

from collections.abc import Iterator

from pgdrill.analysis.evidence import Evidence
from pgdrill.analysis.intervals import Ratio, paired_ratio, unpaired_ratio
from pgdrill.analysis.results import Comparison
from pgdrill.errors import PgdrillError
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import BuildInfo, Cell, Notice

_TRAITS = {"arch": "architecture", "compiler": "compiler", "flags": "flags", "assertions": "assertions"}


def compare_builds(run: Run, at_least: int = 1) -> list[Comparison]:
    """Each build against the first. Intervals allow for all these comparisons, or for `at_least` that many."""
    if not run.manifest.builds:
        return []
    baseline = run.manifest.builds[0]
    found = []
    for cell in run.cells():
        if cell.build != baseline.name:
            base = Evidence.of(run, Cell(scenario=cell.scenario, params=cell.params, build=baseline.name)).block_tps
            other = Evidence.of(run, cell).block_tps
            if pairs := [(base[number], other[number]) for number in other if number in base]:
                found.append((cell, pairs))
    return [
        _comparison(
            cell,
            (baseline.name, cell.build),
            paired_ratio(pairs, max(len(found), at_least)),
            len(pairs),
            [*_unlike(baseline, _build(run, cell)), *_undelivered(run, cell)],
        )
        for cell, pairs in found
    ]


def compare_runs(first: Run, second: Run) -> list[Comparison]:
    """Each build of the second run against its namesake in the first, or else against the first's baseline."""
    names = [build.name for build in first.manifest.builds]
    found = []
    for cell in second.cells() if names else []:
        twin = Cell(scenario=cell.scenario, params=cell.params, build=cell.build if cell.build in names else names[0])
        base, other = (list(Evidence.of(*side).block_tps.values()) for side in ((first, twin), (second, cell)))
        if base and other:
            found.append((twin, cell, base, other))
    if not found:
        raise PgdrillError(f"{first.path} and {second.path} have timed no scenario in common")
    labels = [run.path.resolve().name for run in (first, second)]
    labels = labels if labels[0] != labels[1] else ["first", "second"]
    return [
        _comparison(
            cell,
            (f"{labels[0]}/{twin.build}", f"{labels[1]}/{cell.build}"),
            unpaired_ratio(base, other, len(found)),
            min(len(base), len(other)),
            [
                *_apart(first, second, cell.scenario),
                *_unlike(_build(first, twin), _build(second, cell)),
                *_undelivered(second, cell),
            ],
        )
        for twin, cell, base, other in found
    ]


def precise_enough(run: Run, scenario: str, params: dict[str, str], fraction: float, comparisons: int) -> bool:
    """Whether every interval of a workload is within `fraction` of its ratio."""
    ratios = [
        Ratio(one.ratio, one.low, one.high)
        for one in compare_builds(run, comparisons)
        if one.scenario == scenario and params.items() <= one.params.items()
    ]
    return bool(ratios) and all(ratio.within(fraction, of=ratio.value) for ratio in ratios)


def _comparison(cell: Cell, names: tuple[str, str], ratio: Ratio, blocks: int, warnings: list[Notice]) -> Comparison:
    return Comparison(
        scenario=cell.scenario,
        params=cell.params,
        base=names[0],
        other=names[1],
        ratio=ratio.value,
        low=ratio.low,
        high=ratio.high,
        verdict=ratio.verdict,
        blocks=blocks,
        warnings=warnings,
    )


def _build(run: Run, cell: Cell) -> BuildInfo:
    return next(build for build in run.manifest.builds if build.name == cell.build)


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


def _undelivered(run: Run, cell: Cell) -> Iterator[Notice]:
    if lost := sum(load.delivery.lost or 0 for load in Evidence.of(run, cell).slices if load.delivery):
        yield Notice("lost-notifications", f"{cell.build} lost {lost:,} notifications, so it did less work.")


def _apart(first: Run, second: Run, scenario: str) -> Iterator[Notice]:
    one, two = first.manifest, second.manifest
    yield Notice(
        "separate-runs",
        "These ran at different times, and the interval does not cover the machine's drift between them. "
        "For a verdict that holds, put both builds in one run.",
    )
    if one.host != two.host:
        yield Notice(
            "different-hosts", "The runs come from different hosts or kernels, so the ratio compares those too."
        )
    if one.settings != two.settings:
        yield Notice("different-settings", "The runs used different server settings.")
    if len({info.sha256 for manifest in (one, two) for info in manifest.scenarios if info.name == scenario}) > 1:
        yield Notice("different-scenarios", f"The script of {scenario} differs between the runs.")
