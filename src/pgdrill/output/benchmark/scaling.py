"""The tables, JSON and files of the ping-pong study."""

import json
from collections.abc import Sequence
from dataclasses import astuple

from pgdrill.benchmark.studies.latency_csv import COLUMNS
from pgdrill.benchmark.studies.scaling import Scaling
from pgdrill.output.chart import Chart
from pgdrill.runs.names import workload_label, workload_stem
from pgdrill.tables import Column, Format, Table, Value, as_csv, write_tables

_BUILD = Column("build", "build")
_IDLE = Column("idle_listeners", "idle\nlisteners")


def scaling_text(scalings: Sequence[Scaling], form: Format) -> str:
    if form is Format.JSON:
        return json.dumps(_json(scalings), indent=1) + "\n"
    if form is Format.CSV:  # one table, so that programs can read it
        return as_csv(_fit_table(scalings))
    return write_tables([table for scaling in scalings for table in scaling_tables(scaling)], form)


def scaling_tables(scaling: Scaling) -> list[Table]:
    measured = [_round_trip_table(scaling), _quartile_table(scaling)] if scaling.study.scenario else []
    return [*measured, _fit_table([scaling])]


def scaling_charts(scaling: Scaling) -> list[Chart]:
    from pgdrill.output.charts.candlesticks import candlestick_charts

    return candlestick_charts(scaling, _stem(scaling))


def scaling_csvs(scaling: Scaling) -> dict[str, str]:
    """By file name. The first has the columns of pg-bench-listen-notify."""
    rows: list[list[Value]] = [
        [
            point.connections,
            *(f"{ms:.6f}" for ms in astuple(point)[1:]),
            _version(scaling, series.build, series.version),
        ]
        for series in scaling.study.series
        for point in series.points
    ]
    stem = _stem(scaling)
    tables = {stem: Table("", [Column(key, key) for key in COLUMNS], rows), f"{stem}.fits": _fit_table([scaling])}
    if scaling.study.scenario:
        tables[f"{stem}.round-trips"] = _round_trip_table(scaling)
        tables[f"{stem}.quartiles"] = _quartile_table(scaling)
    return {f"tables/{name}.csv": as_csv(table) for name, table in tables.items()}


def _version(scaling: Scaling, build: str, version: str) -> str:
    """Builds of a run often share a version, so their names tell them apart."""
    return build if scaling.study.scenario else version


def _stem(scaling: Scaling) -> str:
    study = scaling.study
    return workload_stem(study.scenario, study.params, "latency") if study.scenario else "latency"


def _workload(scaling: Scaling) -> str:
    return workload_label(scaling.study.scenario or "", scaling.study.params)


def _title(scaling: Scaling, text: str) -> str:
    return f"{_workload(scaling)}: {text}" if scaling.study.scenario else text[0].upper() + text[1:]


def _round_trip_table(scaling: Scaling) -> Table:
    columns = [
        _BUILD,
        _IDLE,
        Column("round_trips_per_sec", "round trips\na second", ",.1f"),
        Column("max_latency_usec", "max latency\n(us)", ",.0f"),
        Column("round_trips", "round\ntrips"),
    ]
    rows: list[list[Value]] = [
        [series.build, every.idle, every.per_second, round(every.max_ms * 1000, 3), every.round_trips]
        for series in scaling.study.series
        for every in series.unfiltered
    ]
    return Table(_title(scaling, "ping-pong beside idle listeners"), columns, rows)


def _quartile_table(scaling: Scaling) -> Table:
    columns = [
        _BUILD,
        _IDLE,
        *(Column(f"{name}_ms", name) for name in ("min", "q1", "median", "q3", "max")),
        Column("outliers", "out-\nliers"),
        Column("unfiltered_p99_ms", "all:\np99"),
        Column("unfiltered_max_ms", "all:\nmax"),
    ]
    rows: list[list[Value]] = [
        [series.build, every.idle, *astuple(point)[1:6], every.outliers, every.p99_ms, every.max_ms]
        for series in scaling.study.series
        for point, every in zip(series.points, series.unfiltered, strict=True)
    ]
    note = "Outliers lie over 1.5 interquartile ranges outside the quartiles. Only the last two columns include them."
    return Table(_title(scaling, "round trip in ms"), columns, rows, [note])


def _fit_table(scalings: Sequence[Scaling]) -> Table:
    several = len(scalings) > 1
    columns = [
        *([Column("workload", "workload")] if several else []),
        _BUILD,
        Column("slope_us", "slope (us a\nconnection)", ".3f"),
        Column("intercept_ms", "intercept\n(ms)", ".3f"),
        Column("r2", "R\nsquared", ".4f"),
        Column("points", "points"),
    ]
    rows: list[list[Value]] = [
        [
            *([_workload(scaling)] if several else []),
            fit.series.build,
            fit.line.slope_us if fit.line else None,
            fit.line.intercept_ms if fit.line else None,
            fit.r2,
            fit.points,
        ]
        for scaling in scalings
        for fit in scaling.fits
    ]
    first = scalings[0]
    notes = ["Connections are the idle listeners and the two that play."] if first.study.scenario else []
    notes += [f"Warning: {warning.text}" for scaling in scalings for warning in scaling.warnings]
    title = _title(first, f"line fitted to the median round trip, from {first.min_connections:,} connections up")
    return Table(title, columns, rows, notes)


def _json(scalings: Sequence[Scaling]) -> dict[str, object]:
    fits = [
        {
            "build": fit.series.build,
            "version": fit.series.version,
            "scenario": scaling.study.scenario,
            "params": scaling.study.params,
            "slope_us": fit.line.slope_us if fit.line else None,
            "intercept_ms": fit.line.intercept_ms if fit.line else None,
            "r2": fit.r2,
            "points": fit.points,
            "warnings": [{"id": warning.id, "text": warning.text} for warning in fit.warnings],
        }
        for scaling in scalings
        for fit in scaling.fits
    ]
    warnings = [{"id": warning.id, "text": warning.text} for scaling in scalings for warning in scaling.warnings]
    return {"format": 1, "min_connections": scalings[0].min_connections, "fits": fits, "warnings": warnings}
