"""A sweep at fixed rates: latencies against the parameter with the most values."""

from collections.abc import Callable

from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from pgdrill.benchmark.studies.sweeps import Runs, Sweep
from pgdrill.output.chart import Chart
from pgdrill.output.charts.canvas import add_legend, canvas, label, save
from pgdrill.output.charts.throughput import draw_lines, legend_rows

_NOTE = (
    "A transaction's latency counts from when it was due, so it climbs steeply at the rate that the server cannot keep."
)
_PANELS: dict[str, Callable[[Runs], float | None]] = {
    "transaction, mean": lambda runs: runs.latency_ms,
    "delivery, p50": lambda runs: runs.delivery_p50_us and runs.delivery_p50_us / 1000,
    "delivery, p99": lambda runs: runs.delivery_p99_us and runs.delivery_p99_us / 1000,
}


def rate_chart(sweep: Sweep, stem: str) -> Chart:
    everything = [runs for step in sweep.steps for runs in step.builds.values()]
    panels = {name: read for name, read in _PANELS.items() if any(map(read, everything))} or _PANELS
    title = f"{sweep.scenario}: latency by {sweep.keys[-1]}"
    with canvas(title, _NOTE, width=13, legend_rows=legend_rows(sweep)) as figure:
        row = figure.subplots(1, len(panels), squeeze=False, sharey=True)[0]
        for axes, (name, read) in zip(row, panels.items(), strict=True):
            entries = draw_lines(axes, sweep, read)
            axes.set(title=name, xlabel=label(sweep.keys[-1]))
        if any(runs.latency_ms for runs in everything):
            row[0].set(yscale="log", ylabel="milliseconds")
            row[0].yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            row[0].yaxis.set_major_formatter(FuncFormatter(lambda ms, _: f"{ms:,.10g}"))
            row[0].yaxis.set_minor_formatter(NullFormatter())
        add_legend(figure, entries, columns=3)
        return save(figure, stem, title)
