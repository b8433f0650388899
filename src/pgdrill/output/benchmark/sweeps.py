"""The tables and files of a throughput sweep."""

import itertools

from pgdrill.benchmark.studies.sweeps import Sweep
from pgdrill.output.chart import Chart
from pgdrill.runs.names import file_stem
from pgdrill.tables import Column, Table, Value, as_csv


def sweep_tables(sweep: Sweep) -> list[Table]:
    if sweep.throttled:
        return [_rate_table(sweep)]
    return [*(_comparison_table(sweep, other) for other in sweep.builds[1:]), _runs_table(sweep)]


def sweep_csvs(sweep: Sweep) -> dict[str, str]:
    """Return each CSV by its path."""
    names = [*(f"sweep-{other}" for other in sweep.builds[1:] if not sweep.throttled), "sweep"]
    tables = zip(names, sweep_tables(sweep), strict=True)
    return {f"tables/{file_stem(sweep.scenario, name)}.csv": as_csv(table) for name, table in tables}


def sweep_chart(sweep: Sweep) -> Chart:
    from pgdrill.output.charts.sweeps import rate_chart, throughput_chart

    return (rate_chart if sweep.throttled else throughput_chart)(sweep, file_stem(sweep.scenario, "sweep"))


def _rate_table(sweep: Sweep) -> Table:
    columns = [
        *(Column(key, key) for key in (*sweep.keys, "build")),
        Column("mean_tps", "tps\nreached"),
        Column("latency_ms", "latency\nms"),
        *(Column(f"delivery_{key}_us", f"delivery\n{key} us") for key in ("p50", "p99")),
        Column("cpu_us", "CPU\nus"),
    ]
    rows: list[list[Value]] = [
        [*step.values, build, runs.tps.mean, runs.latency_ms, runs.delivery_p50_us, runs.delivery_p99_us, runs.cpu_us]
        for step in sweep.steps
        for build, runs in step.builds.items()
    ]
    note = "Latency counts from when a transaction was due, and delivery from when it began."
    return Table(f"{sweep.scenario}: latency at fixed rates", columns, rows, [note]).without(None)


def _comparison_table(sweep: Sweep, other: str) -> Table:
    base = sweep.builds[0]
    columns = [
        *(Column(key, key) for key in sweep.keys),
        Column("base_tps", f"tps\n{base}"),
        Column("other_tps", f"tps\n{other}"),
        Column("difference_percent", "diff\n(%)", "+.1f"),
        Column("low_percent", "from\n(%)", "+.1f"),
        Column("high_percent", "to\n(%)", "+.1f"),
        Column("verdict", "verdict"),
        Column("base_stddev", f"stddev\n{base}"),
        Column("other_stddev", f"stddev\n{other}"),
    ]
    rows: list[list[Value]] = []
    for step in sweep.steps:
        sides, comparison = (step.builds.get(base), step.builds.get(other)), step.comparisons.get(other)
        ratios = (comparison.ratio, comparison.low, comparison.high) if comparison else (None, None, None)
        percents = [None if ratio is None else 100 * (ratio - 1) for ratio in ratios]
        means = [runs.tps.mean if runs else None for runs in sides]
        verdict = comparison.verdict if comparison and comparison.is_about_tps else ""
        rows.append([*step.values, *means, *percents, verdict, *(runs.stddev if runs else None for runs in sides)])
    note = "From and to are the difference's 95% interval, which allows for the number of comparisons in the run."
    return Table(f"{sweep.scenario}: {other} against {base}", columns, rows, [note])


def _runs_table(sweep: Sweep) -> Table:
    columns = [Column(key, key) for key in ("build", *sweep.keys, "runs")]
    columns += [*(Column(f"{name}_tps", f"{name} tps") for name in ("min", "max", "mean")), Column("stddev", "stddev")]
    rows: list[list[Value]] = []
    for build, step in itertools.product(sweep.builds, sweep.steps):
        if runs := step.builds.get(build):
            rows.append([build, *step.values, runs.count, runs.least, runs.most, runs.tps.mean, runs.stddev])
        else:
            rows.append([build, *step.values, 0, None, None, None, None])
    note = "A run is one block: a fresh server, loaded in turn with those of the other builds."
    return Table(f"{sweep.scenario}: runs", columns, rows, [note])
