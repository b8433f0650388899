"""A notification's stages end to end: on average, and among the slowest 1%."""

from collections.abc import Sequence

from matplotlib.patches import Patch

from pgdrill.instruments.journey.readings import STAGES
from pgdrill.instruments.journey.summary import JOURNEY
from pgdrill.instruments.result import Result
from pgdrill.output.chart import Chart
from pgdrill.output.charts.canvas import canvas, label, save
from pgdrill.runs.names import workload_label, workload_stem

_COLOURS = ("#8c8c8c", "#d55e00", "#e69f00", "#c9bc1f", "#cc79a7", "#0072b2", "#56b4e9", "#009e73", "#b9d6c3")
_PANELS = {"mean_us": "all deliveries", "slowest_us": "the slowest 1%"}
_NOTE = "Each bar has the mean time of each stage, from left to right. The panels have scales of their own."


def journey_chart(results: Sequence[Result]) -> Chart:
    """Draw a bar for each build. The results are all of one workload."""
    scenario, params = results[0].scenario, results[0].params
    title = f"{workload_label(scenario, params)}: a notification's journey"
    colours = dict(zip(STAGES, _COLOURS, strict=True))
    journeys = {result.build: journey for result in results if (journey := result.part(JOURNEY))}
    with canvas(title, _NOTE, legend_rows=2) as figure:
        figure.subplots_adjust(left=0.11, right=0.96, hspace=0.7)
        for axes, (key, name) in zip(figure.subplots(len(_PANELS), 1), _PANELS.items(), strict=True):
            for row, journey in enumerate(journeys.values()):
                start = 0.0
                for stage in journey.stages:
                    axes.barh(row, getattr(stage, key), left=start, color=colours.get(stage.name, "#8c8c8c"))
                    start += getattr(stage, key)
            axes.set_yticks(range(len(journeys)), [label(build, 18) for build in journeys])
            axes.xaxis.set_major_formatter(lambda us, _: f"{us:,.10g} us")
            axes.invert_yaxis()
            axes.grid(visible=False)
            axes.set_title(name)
        shown = {stage.name for journey in journeys.values() for stage in journey.stages}
        legend = [(Patch(color=colours[name]), name) for name in STAGES if name in shown]
        return save(figure, workload_stem(scenario, params, "journey"), title, legend, legend_columns=5)
