"""The tables, JSON and files of the ping-pong study."""

import json
from collections.abc import Sequence
from dataclasses import astuple

from msgspec.structs import asdict

from pgdrill.benchmark.studies.latency import LatencyStudy
from pgdrill.benchmark.studies.latency_csv import COLUMNS
from pgdrill.benchmark.studies.scaling import Fit, Scaling
from pgdrill.output.chart import Chart
from pgdrill.runs.names import workload_label, workload_stem
from pgdrill.tables import Column, Format, Table, Value, as_csv, write_tables

_POINT_COLUMNS = [Column("build", "build"), Column("idle_listeners", "idle\nlisteners")]


def scaling_text(scalings: Sequence[Scaling], form: Format) -> str:
    if form is Format.JSON:
        return _scaling_json(scalings)
    if form is Format.CSV:  # Programs can read only one table.
        return as_csv(_fit_table(scalings))
    return write_tables([table for scaling in scalings for table in scaling_tables(scaling)], form)


def scaling_tables(scaling: Scaling) -> list[Table]:
    measured = [_round_trip_table(scaling.study), _quartile_table(scaling.study)] if scaling.study.scenario else []
    return [*measured, _fit_table([scaling])]


def scaling_charts(scaling: Scaling) -> list[Chart]:
    from pgdrill.output.charts.candlesticks import candlestick_charts

    return candlestick_charts(scaling, _stem(scaling.study))


def scaling_csvs(scaling: Scaling) -> dict[str, str]:
    """Return each CSV by its path. The first has the columns of pg-bench-listen-notify."""
    study = scaling.study
    rows: list[list[Value]] = []
    for series in study.series:
        version = series.build if study.scenario else series.version  # The builds of a run often share a version.
        rows += [[point.connections, *(f"{ms:.6f}" for ms in astuple(point)[1:]), version] for point in series.points]
    tables = {"": Table("", [Column(key, key) for key in COLUMNS], rows), ".fits": _fit_table([scaling])}
    if study.scenario:
        tables |= {".round-trips": _round_trip_table(study), ".quartiles": _quartile_table(study)}
    return {f"tables/{_stem(study)}{suffix}.csv": as_csv(table) for suffix, table in tables.items()}


def _stem(study: LatencyStudy) -> str:
    return workload_stem(study.scenario, study.params, "latency") if study.scenario else "latency"


def _title(study: LatencyStudy, text: str) -> str:
    return f"{workload_label(study.scenario, study.params)}: {text}" if study.scenario else text[0].upper() + text[1:]


def _round_trip_table(study: LatencyStudy) -> Table:
    columns = [*_POINT_COLUMNS, Column("round_trips_per_sec", "round trips\na second", ",.1f")]
    columns += [Column("max_latency_usec", "max latency\n(us)", ",.0f"), Column("round_trips", "round\ntrips")]
    rows: list[list[Value]] = [
        [series.build, trips.idle, trips.per_second, round(trips.max_ms * 1000, 3), trips.round_trips]
        for series in study.series
        for trips in series.unfiltered
    ]
    return Table(_title(study, "ping-pong beside idle listeners"), columns, rows)


def _quartile_table(study: LatencyStudy) -> Table:
    columns = [*_POINT_COLUMNS, *(Column(f"{name}_ms", name) for name in ("min", "q1", "median", "q3", "max"))]
    columns.append(Column("outliers", "out-\nliers"))
    columns += [Column(f"unfiltered_{name}_ms", f"all:\n{name}") for name in ("p99", "max")]
    rows: list[list[Value]] = [
        [series.build, trips.idle, *astuple(point)[1:6], trips.outliers, trips.p99_ms, trips.max_ms]
        for series in study.series
        for point, trips in zip(series.points, series.unfiltered, strict=True)
    ]
    note = "Outliers lie over 1.5 interquartile ranges outside the quartiles. Only the last two columns include them."
    return Table(_title(study, "round trip in ms"), columns, rows, [note])


def _fit_figures(fit: Fit) -> dict[str, Value]:
    slope, intercept = astuple(fit.line) if fit.line else (None, None)
    return {"slope_us": slope, "intercept_ms": intercept, "r2": fit.r2, "points": fit.points}


def _fit_table(scalings: Sequence[Scaling]) -> Table:
    columns = [
        *([Column("workload", "workload")] if len(scalings) > 1 else []),
        Column("build", "build"),
        Column("slope_us", "slope (us a\nconnection)", ".3f"),
        Column("intercept_ms", "intercept\n(ms)", ".3f"),
        Column("r2", "R\nsquared", ".4f"),
        Column("points", "points"),
    ]
    rows: list[list[Value]] = []
    for scaling in scalings:
        workload = [workload_label(scaling.study.scenario or "", scaling.study.params)] if len(scalings) > 1 else []
        rows += [[*workload, fit.series.build, *_fit_figures(fit).values()] for fit in scaling.fits]
    first = scalings[0]
    notes = ["Connections are the idle listeners and the two that play."] if first.study.scenario else []
    notes += [f"Warning: {warning.text}" for scaling in scalings for warning in scaling.warnings]
    title = f"line fitted to the median round trip, from {first.min_connections:,} connections up"
    return Table(_title(first.study, title), columns, rows, notes)


def _scaling_json(scalings: Sequence[Scaling]) -> str:
    fits = []
    for scaling in scalings:
        workload = {"scenario": scaling.study.scenario, "params": scaling.study.params}
        for fit in scaling.fits:
            build = {"build": fit.series.build, "version": fit.series.version}
            fits.append({**build, **workload, **_fit_figures(fit), "warnings": fit.warnings})
    warnings = [warning for scaling in scalings for warning in scaling.warnings]
    document = {"format": 1, "min_connections": scalings[0].min_connections, "fits": fits, "warnings": warnings}
    return json.dumps(document, indent=1, default=asdict) + "\n"
