"""A live server over clock time."""

import math
from datetime import UTC, datetime

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, DateFormatter, date2num
from matplotlib.ticker import FuncFormatter

from pgdrill.live.activity.view import Timeline
from pgdrill.output.chart import Chart, build_colour
from pgdrill.output.charts.canvas import add_legend, canvas, save

_TITLE = "The server over time"
_NOTE = "Every sample is drawn, so a burst keeps its height. NOTIFY is a mean over each span in which it was counted."


def timeline_chart(timeline: Timeline) -> Chart:
    panels = {
        "sessions waiting": {"for the commit lock": timeline.lock_waiters, "for other locks": timeline.other_waiters},
        "NOTIFY a second": {"NOTIFY": _windows(timeline.notifies_per_second)},
        "queue, % full": {"queue": [(at, 100 * usage) for at, usage in timeline.queue_usage]},
    }
    panels = {label: lines for label, lines in panels.items() if any(lines.values())}
    with canvas(_TITLE, _NOTE, width=11, legend_rows=1) as figure:
        grid = figure.subplots(len(panels), sharex=True, squeeze=False, gridspec_kw={"hspace": 0.45})
        for axes, (label, lines) in zip(grid[:, 0], panels.items(), strict=True):
            for position, (name, points) in enumerate(lines.items()):
                times = date2num([datetime.fromtimestamp(at, UTC) for at, _ in points])  # type: ignore[no-untyped-call]
                values = [value for _, value in points]
                axes.plot(times, values, color=build_colour(position), linewidth=1.2, label=name, zorder=3 - position)
            _label(axes, label, max(value for points in lines.values() for _, value in points))
        figure.subplots_adjust(right=0.96)
        grid[-1, 0].set_xlabel("UTC")
        add_legend(figure, list(zip(*grid[0, 0].get_legend_handles_labels(), strict=True)), columns=2)
        return save(figure, "timeline", _TITLE)


def _windows(edges: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """With a gap after each, where nothing was counted."""
    return [
        point for start, end in zip(edges[::2], edges[1::2], strict=True) for point in (start, end, (end[0], math.nan))
    ]


def _label(axes: Axes, label: str, highest: float) -> None:
    axes.set_title(label)
    axes.set_ylim(0, 1.1 * highest or 1)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.6f}".rstrip("0").rstrip(".")))
    axes.xaxis.set_major_locator(AutoDateLocator(tz=UTC, minticks=2, maxticks=9))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(DateFormatter("%H:%M:%S", tz=UTC))  # type: ignore[no-untyped-call]
