"""Round-trip latency as candlesticks in three panels: for all builds, then for each neighbouring pair."""

import math
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from pgdrill.benchmark.studies.latency import Point
from pgdrill.benchmark.studies.scaling import Fit, Scaling
from pgdrill.output.chart import INK, MUTED, Chart, build_colour
from pgdrill.output.charts.canvas import canvas, label, save

_MAX_CANDLES = 12  # of one build in one panel
_NOTE = (
    "Box: quartiles and median. Whiskers: minimum and maximum without outliers. Dashed: the fit. "
    "Each panel has its own scale."
)


def candlestick_charts(scaling: Scaling, stem: str) -> list[Chart]:
    fits = list(enumerate(scaling.fits))
    charts = [_chart(scaling, fits, stem, "LISTEN/NOTIFY round trip by number of connections")]
    if len(fits) > 2:  # with two, the pair is the chart of all
        for number, pair in enumerate(pairwise(fits), start=1):
            title = "Round trip: " + " against ".join(label(fit.series.build) for _, fit in pair)
            charts.append(_chart(scaling, list(pair), f"{stem}-{number}", title))
    return charts


def _chart(scaling: Scaling, fits: list[tuple[int, Fit]], stem: str, title: str) -> Chart:
    candles = [fit.series.candles() for _, fit in fits]
    measured = sorted({connections for by_connections in candles for connections in by_connections})
    note = _NOTE + (" Not all builds share an architecture and compiler." if scaling.unlike else "")
    with canvas(title, note, legend_rows=math.ceil(len(fits) / 2)) as figure:
        panels = figure.subplots(1, 3)
        panels[0].set_ylabel("round trip (ms)")
        for axes, (low, high) in zip(panels, ((0, 10), (10, 100), (100, max(200, measured[-1]))), strict=True):
            axes.set_title(f"{low:,} to {high:,} connections" if high <= 100 else "100 connections and more")
            # The two ping-pong clients make 100 idle listeners 102 connections, which belong in both panels.
            shown = _thin([count for count in measured if low <= count <= (102 if high == 100 else high)], low, high)
            if not shown:
                axes.text(0.5, 0.5, "not measured", color=MUTED, ha="center", transform=axes.transAxes)
                axes.set(xticks=[], yticks=[])
                continue
            gap = min((b - a for a, b in pairwise(shown)), default=(high - low) / 10)
            slot = 0.8 * min(gap, (high - low) / 8) / len(fits)
            for place, ((position, fit), build_candles) in enumerate(zip(fits, candles, strict=True)):
                shift = (place - (len(fits) - 1) / 2) * slot
                points = [build_candles[count] for count in shown if count in build_candles]
                _draw_candles(axes, points, shift, slot * 0.42, build_colour(position))
                ends = max(shown[0], scaling.min_connections), min(shown[-1], max(build_candles))
                if fit.line and axes is panels[-1] and ends[0] < ends[1]:
                    x, y = [end + shift for end in ends], [fit.line.at(end) for end in ends]
                    axes.plot(x, y, "--", color=build_colour(position), linewidth=1, zorder=1)
            axes.autoscale_view()
            margin = (high - low) * 0.08
            axes.set(xlabel="connections", xlim=(low - margin, high + margin), ylim=(0, None))
            axes.set_xticks(shown, [str(count) for count in shown], fontsize=8.5)
        legend = [(Patch(color=build_colour(position)), _legend_text(fit)) for position, fit in fits]
        return save(figure, stem, title, legend, legend_columns=2)


def _thin(counts: list[int], low: int, high: int) -> list[int]:
    """Return the counts to draw: all of them if they are few, or else those nearest to ten round steps."""
    if len(counts) <= _MAX_CANDLES:
        return counts
    step = round(high / 10, 1 - len(str(high // 10)))
    goals = (step * multiple for multiple in range(math.ceil(low / step), int(high / step) + 1))
    return sorted({min(counts, key=lambda count: abs(count - goal)) for goal in goals})


def _draw_candles(axes: Axes, points: list[Point], shift: float, half_width: float, colour: str) -> None:
    whiskers, boxes, medians = [], [], []
    for point in points:
        x = point.connections + shift
        left, right = x - half_width, x + half_width
        whiskers += [[(x, point.min_ms), (x, point.q1_ms)], [(x, point.q3_ms), (x, point.max_ms)]]
        boxes.append([(left, point.q1_ms), (right, point.q1_ms), (right, point.q3_ms), (left, point.q3_ms)])
        medians.append([(left, point.median_ms), (right, point.median_ms)])
    axes.add_collection(LineCollection(whiskers, colors=colour, linewidths=1))
    axes.add_collection(PolyCollection(boxes, facecolors=[to_rgba(colour, 0.8)], edgecolors=colour, linewidths=1))
    axes.add_collection(LineCollection(medians, colors=INK, linewidths=0.8, zorder=3))


def _legend_text(fit: Fit) -> str:
    name = label(fit.series.build, 32)
    if fit.line is None:
        return f"{name}: no fit"
    r2 = "" if fit.r2 is None else f", R\u00b2 {fit.r2:.4f}"
    warnings = "".join(f" ({warning.id.replace('-', ' ')})" for warning in fit.warnings)
    return f"{name}: {fit.line.slope_us:.3f} \u00b5s a connection{r2}{warnings}"
