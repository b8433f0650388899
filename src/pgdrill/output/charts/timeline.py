"""A live server over clock time."""

import math
from datetime import UTC, datetime

from matplotlib.dates import AutoDateLocator, DateFormatter, date2num

from pgdrill.live.activity.timeline import Timeline
from pgdrill.output.chart import Chart, build_colour
from pgdrill.output.charts.canvas import canvas, save

_TITLE = "The server over time"
_NOTE = "Every sample is drawn, so a burst keeps its height. NOTIFY is a mean over each span in which it was counted."


def timeline_chart(timeline: Timeline) -> Chart:
    edges, notify_rates = timeline.notifies_per_second, []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        notify_rates += [start, end, (end[0], math.nan)]  # NaN breaks the line where nothing was counted.
    panels = {
        "sessions waiting": {"for the commit lock": timeline.lock_waiters, "for other locks": timeline.other_waiters},
        "NOTIFY a second": {"NOTIFY": notify_rates},
        "queue, % full": {"queue": [(at, 100 * usage) for at, usage in timeline.queue_usage]},
    }
    panels = {title: lines for title, lines in panels.items() if any(lines.values())}
    with canvas(_TITLE, _NOTE, legend_rows=1, width=11) as figure:
        column = figure.subplots(len(panels), sharex=True, squeeze=False, gridspec_kw={"hspace": 0.45})[:, 0]
        for axes, (title, lines) in zip(column, panels.items(), strict=True):
            for position, (name, points) in enumerate(lines.items()):
                times = date2num([datetime.fromtimestamp(at, UTC) for at, _ in points])  # type: ignore[no-untyped-call]
                values = [value for _, value in points]
                axes.plot(times, values, color=build_colour(position), linewidth=1.2, label=name, zorder=3 - position)
            highest = max(value for points in lines.values() for _, value in points)
            axes.set(title=title, ylim=(0, 1.1 * highest or 1))
            axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.6f}".rstrip("0").rstrip("."))
            axes.xaxis.set_major_locator(AutoDateLocator(tz=UTC, minticks=2, maxticks=9))  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_formatter(DateFormatter("%H:%M:%S", tz=UTC))  # type: ignore[no-untyped-call]
        figure.subplots_adjust(right=0.96)
        column[-1].set_xlabel("UTC")
        legend = [(line, line.get_label()) for line in column[0].lines]
        return save(figure, "timeline", _TITLE, legend, legend_columns=2)
