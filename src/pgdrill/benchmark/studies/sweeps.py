"""Find a run's sweeps: the throughput of one scenario at several values of its parameters."""

import math
from dataclasses import dataclass
from statistics import stdev

from pgdrill.benchmark.results import BenchmarkResult, Comparison, comparison_of
from pgdrill.benchmark.studies.latency import is_ping_pong
from pgdrill.instruments.result import Estimate
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import HOST


@dataclass(frozen=True)
class Runs:
    """One build at one step of a sweep. A run is a block."""

    count: int
    tps: Estimate
    least: float
    most: float
    stddev: float | None
    latency_ms: float | None = None
    delivery_p50_us: float | None = None
    delivery_p99_us: float | None = None
    cpu_us: float | None = None


@dataclass(frozen=True)
class Step:
    values: tuple[str, ...]  # one for each of the sweep's keys
    builds: dict[str, Runs]
    comparisons: dict[str, Comparison]  # with the baseline, by the other build's name


@dataclass(frozen=True)
class Sweep:
    scenario: str
    keys: list[str]  # The parameters that vary. The one with the most values comes last.
    builds: list[str]  # the baseline first
    steps: list[Step]
    throttled: bool = False  # whether every step ran at a fixed rate


def find_sweeps(run: Run, results: list[BenchmarkResult], comparisons: list[Comparison]) -> list[Sweep]:
    """Ping-pong beside idle listeners is left out: it has a study of its own."""
    scenarios: dict[str, list[BenchmarkResult]] = {}
    for result in results:
        if result.block_tps and not is_ping_pong(run, result.cell):
            scenarios.setdefault(result.scenario, []).append(result)
    builds = [build.name for build in run.manifest.builds]
    sweeps = (_sweep(scenario, points, comparisons, builds) for scenario, points in scenarios.items())
    return [sweep for sweep in sweeps if set(sweep.keys) - ({HOST} if run.manifest.parts else set())]


def as_number(value: str) -> float | None:
    try:
        number = float(value)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _sweep(scenario: str, results: list[BenchmarkResult], comparisons: list[Comparison], builds: list[str]) -> Sweep:
    names = dict.fromkeys(key for result in results for key in result.params)
    values = {key: list(dict.fromkeys(result.params.get(key, "") for result in results)) for key in names}
    keys = sorted((key for key in values if len(values[key]) > 1), key=lambda key: (key != HOST, len(values[key])))
    for choices in values.values():  # numbers in order, and words as they were given
        if all(as_number(value) is not None for value in choices):
            choices.sort(key=float)

    steps: dict[tuple[str, ...], Step] = {}
    for result in results:
        at = tuple(result.params.get(key, "") for key in keys)
        step = steps.setdefault(at, Step(at, {}, {}))
        blocks = result.block_tps
        deviation = stdev(blocks) if len(blocks) > 1 else None
        delays = (spread.p50_us, spread.p99_us) if (spread := result.delivery.latency) else (None, None)
        cpu = result.bill.total.costs.cpu_us if result.bill else None
        runs = Runs(len(blocks), result.tps, min(blocks), max(blocks), deviation, result.latency_ms, *delays, cpu)
        step.builds[result.build] = runs
        if comparison := comparison_of(result, comparisons):
            step.comparisons[result.build] = comparison
    order = sorted(steps, key=lambda at: [values[key].index(value) for key, value in zip(keys, at, strict=True)])
    throttled = all(result.conditions.throttled for result in results)
    return Sweep(scenario, keys, builds, [steps[at] for at in order], throttled)
