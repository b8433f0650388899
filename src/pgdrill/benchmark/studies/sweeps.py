"""Find a run's sweeps: the throughput of one scenario at several values of its parameters."""

import math
from statistics import stdev

from pgdrill.benchmark.studies.ping_pong import is_ping_pong
from pgdrill.instruments.result import Comparison, Result, Runs, Step, Summary, Sweep
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import HOST


def find_sweeps(run: Run, summary: Summary) -> list[Sweep]:
    """Ping-pong beside idle listeners is left out: it has a study of its own."""
    scenarios: dict[str, list[Result]] = {}
    for result in summary.results:
        if result.block_tps and not is_ping_pong(run, result.cell):
            scenarios.setdefault(result.scenario, []).append(result)
    builds = [build.name for build in run.manifest.builds]
    sweeps = (_sweep(scenario, results, summary.comparisons, builds) for scenario, results in scenarios.items())
    return [sweep for sweep in sweeps if set(sweep.keys) - ({HOST} if summary.hosts else set())]


def as_number(value: str) -> float | None:
    try:
        number = float(value)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _sweep(scenario: str, results: list[Result], comparisons: list[Comparison], builds: list[str]) -> Sweep:
    names = dict.fromkeys(key for result in results for key in result.params)
    values = {key: list(dict.fromkeys(result.params.get(key, "") for result in results)) for key in names}
    keys = sorted((key for key in values if len(values[key]) > 1), key=lambda key: (key != HOST, len(values[key])))
    for its_values in values.values():  # numbers in order, and words as they were given
        if all(as_number(value) is not None for value in its_values):
            its_values.sort(key=float)

    steps: dict[tuple[str, ...], Step] = {}
    for result in results:
        at = tuple(result.params.get(key, "") for key in keys)
        step = steps.setdefault(at, Step(at, {}, {}))
        blocks = result.block_tps
        deviation = stdev(blocks) if len(blocks) > 1 else None
        delays = (spread.p50_us, spread.p99_us) if (spread := result.delivery.latency) else (None, None)
        cpu = result.bill.total.costs.cpu_us if result.bill else None
        step.builds[result.build] = Runs(
            len(blocks), result.tps, min(blocks), max(blocks), deviation, result.latency_ms, *delays, cpu
        )
        for one in comparisons:
            if (one.scenario, one.params, one.base, one.other) == (scenario, result.params, builds[0], result.build):
                step.comparisons[result.build] = one
    order = sorted(steps, key=lambda at: [values[key].index(value) for key, value in zip(keys, at, strict=True)])
    throttled = all(result.conditions and result.conditions.throttled for result in results)
    return Sweep(scenario, keys, builds, [steps[at] for at in order], throttled)
