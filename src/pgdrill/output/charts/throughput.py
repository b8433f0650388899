"""A sweep as lines: throughput against the parameter with the most values."""

import math
from collections.abc import Callable
from itertools import cycle

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from pgdrill.benchmark.studies.sweeps import Runs, Step, Sweep, as_number
from pgdrill.output.chart import Chart, build_colour
from pgdrill.output.charts.canvas import add_legend, canvas, label, save

_MARKERS = "osD^vP<X"
_DASHES = ("-", "--", ":", "-.")
_MOST_TICKS = 16
_NOTE = "Points are means. Whiskers reach the slowest and the fastest run."


def throughput_chart(sweep: Sweep, stem: str) -> Chart:
    title = f"{sweep.scenario}: throughput by {sweep.keys[-1]}"
    with canvas(title, _NOTE, width=13, legend_rows=legend_rows(sweep)) as figure:
        axes = figure.subplots()
        entries = draw_lines(axes, sweep, lambda runs: runs.tps.mean, whiskers=True)
        axes.set(xlabel=label(sweep.keys[-1]), ylabel="transactions a second", ylim=(0, None))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda tps, _: f"{tps:,.10g}"))
        add_legend(figure, entries, columns=3)
        return save(figure, stem, title)


def legend_rows(sweep: Sweep) -> int:
    return math.ceil(len({step.values[:-1] for step in sweep.steps}) * len(sweep.builds) / 3)


def draw_lines(
    axes: Axes, sweep: Sweep, read: Callable[[Runs], float | None], *, whiskers: bool = False
) -> list[tuple[Artist, str]]:
    """One for each build and each value of the other parameters. Returns them with their labels."""
    groups: dict[tuple[str, ...], list[Step]] = {}
    for step in sweep.steps:
        groups.setdefault(step.values[:-1], []).append(step)
    places = _place_values(axes, list(dict.fromkeys(step.values[-1] for step in sweep.steps)))
    entries: list[tuple[Artist, str]] = []
    for (rest, steps), dashes in zip(groups.items(), cycle(_DASHES)):
        fixed = "".join(f", {key}={value}" for key, value in zip(sweep.keys, rest, strict=False))
        for position, build in enumerate(sweep.builds):
            runs = {places[step.values[-1]]: step.builds[build] for step in steps if build in step.builds}
            colour, marker = build_colour(position), _MARKERS[position % len(_MARKERS)]
            values = [math.nan if (value := read(one)) is None else value for one in runs.values()]
            (line,) = axes.plot(list(runs), values, color=colour, marker=marker, linestyle=dashes, markersize=5)
            if whiskers:
                axes.vlines(list(runs), [r.least for r in runs.values()], [r.most for r in runs.values()], colour)
            entries.append((line, label(build + fixed)))
    return entries


def _place_values(axes: Axes, values: list[str]) -> dict[str, float]:
    """Numbers go on a scale, logarithmic if they multiply. Words are spaced evenly."""
    places = {value: number for value in values if (number := as_number(value)) is not None}
    numbers = sorted(places.values())
    if len(set(numbers)) < len(values):
        places = {value: float(position) for position, value in enumerate(values)}
    elif numbers[0] > 0 and numbers[-1] >= 8 * numbers[0] and numbers[(len(numbers) - 1) // 2] < numbers[-1] / 3:
        axes.set_xscale("log", base=2)
        axes.minorticks_off()
    shown = values[:: math.ceil(len(values) / _MOST_TICKS)]
    axes.set_xticks([places[value] for value in shown], [label(value, 20) for value in shown])
    return places
