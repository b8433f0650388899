"""A sweep as lines against the parameter with the most values: throughput, or latencies if the rates were fixed."""

import math
from collections.abc import Callable
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from pgdrill.benchmark.studies.sweeps import Runs, Step, Sweep, as_number
from pgdrill.output.chart import Chart, build_colour
from pgdrill.output.charts.canvas import LegendEntry, canvas, label, save

_MARKERS = "osD^vP<X"
_DASHES = ("-", "--", ":", "-.")
_MAX_TICKS = 16
_LEGEND_COLUMNS = 3
_LATENCY_NOTE = (
    "A transaction's latency counts from when it was due, so it climbs steeply at the rate that the server cannot keep."
)

_Reader = Callable[[Runs], float | None]
_LATENCIES_MS: dict[str, _Reader] = {
    "transaction, mean": lambda runs: runs.latency_ms,
    "delivery, p50": lambda runs: None if runs.delivery_p50_us is None else runs.delivery_p50_us / 1000,
    "delivery, p99": lambda runs: None if runs.delivery_p99_us is None else runs.delivery_p99_us / 1000,
}


def throughput_chart(sweep: Sweep, stem: str) -> Chart:
    title = f"{sweep.scenario}: throughput by {sweep.keys[-1]}"
    note = "Points are means. Whiskers reach the slowest and the fastest run."
    with canvas(title, note, _legend_rows(sweep)) as figure:
        axes = figure.subplots()
        legend = _draw_lines(axes, sweep, lambda runs: runs.tps.mean, whiskers=True)
        axes.set(xlabel=label(sweep.keys[-1]), ylabel="transactions a second", ylim=(0, None))
        axes.yaxis.set_major_formatter(lambda tps, _: f"{tps:,.10g}")
        return save(figure, stem, title, legend, _LEGEND_COLUMNS)


def rate_chart(sweep: Sweep, stem: str) -> Chart:
    all_runs = [runs for step in sweep.steps for runs in step.builds.values()]
    panels = {name: read for name, read in _LATENCIES_MS.items() if any(map(read, all_runs))} or _LATENCIES_MS
    title = f"{sweep.scenario}: latency by {sweep.keys[-1]}"
    with canvas(title, _LATENCY_NOTE, _legend_rows(sweep)) as figure:
        row = figure.subplots(1, len(panels), squeeze=False, sharey=True)[0]
        for axes, (name, read) in zip(row, panels.items(), strict=True):
            legend = _draw_lines(axes, sweep, read)
            axes.set(title=name, xlabel=label(sweep.keys[-1]))
        if any(runs.latency_ms for runs in all_runs):
            row[0].set(yscale="log", ylabel="milliseconds")
            row[0].yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            row[0].yaxis.set_major_formatter(lambda ms, _: f"{ms:,.10g}")
            row[0].yaxis.set_minor_formatter(NullFormatter())
        return save(figure, stem, title, legend, _LEGEND_COLUMNS)


def _legend_rows(sweep: Sweep) -> int:
    return math.ceil(len({step.values[:-1] for step in sweep.steps}) * len(sweep.builds) / _LEGEND_COLUMNS)


def _draw_lines(axes: Axes, sweep: Sweep, read: _Reader, *, whiskers: bool = False) -> list[LegendEntry]:
    """Draw a line for each build and each combination of the other parameters."""
    groups: dict[tuple[str, ...], list[Step]] = {}
    for step in sweep.steps:
        groups.setdefault(step.values[:-1], []).append(step)
    x_of = _set_x_axis(axes, list(dict.fromkeys(step.values[-1] for step in sweep.steps)))
    legend: list[LegendEntry] = []
    for (other_values, steps), dashes in zip(groups.items(), cycle(_DASHES)):
        settings = "".join(f", {key}={value}" for key, value in zip(sweep.keys, other_values, strict=False))
        for position, build in enumerate(sweep.builds):
            runs = {x_of[step.values[-1]]: step.builds[build] for step in steps if build in step.builds}
            colour, marker = build_colour(position), _MARKERS[position % len(_MARKERS)]
            values = [math.nan if value is None else value for value in map(read, runs.values())]
            (line,) = axes.plot(list(runs), values, color=colour, marker=marker, linestyle=dashes, markersize=5)
            if whiskers:
                points = runs.values()
                axes.vlines(list(runs), [point.least for point in points], [point.most for point in points], colour)
            legend.append((line, label(build + settings)))
    return legend


def _set_x_axis(axes: Axes, values: list[str]) -> dict[str, float]:
    """Return each value's x. Numbers go on a scale, logarithmic if they multiply. Words are spaced evenly."""
    x_of = {value: number for value in values if (number := as_number(value)) is not None}
    numbers = sorted(x_of.values())
    if len(set(numbers)) < len(values):
        x_of = {value: float(position) for position, value in enumerate(values)}
    elif numbers[0] > 0 and numbers[-1] >= 8 * numbers[0] and numbers[(len(numbers) - 1) // 2] < numbers[-1] / 3:
        axes.set_xscale("log", base=2)
        axes.minorticks_off()
    ticks = values[:: math.ceil(len(values) / _MAX_TICKS)]
    axes.set_xticks([x_of[value] for value in ticks], [label(value, 20) for value in ticks])
    return x_of
