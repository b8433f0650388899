from pathlib import Path
from typing import Annotated

from typer import Option

from pgdrill.cli.options import RunArgument
from pgdrill.cli.profiles import options
from pgdrill.errors import PgdrillError


def timeline(
    path: RunArgument,
    scenario: options.ScenarioOption = None,
    builds: options.BuildOption = None,
    params: options.ParamOption = None,
    out: Annotated[Path | None, Option("--out", "-o", metavar="FILE", help="Default: standard output.")] = None,
) -> None:
    """Write a short stretch of a run's notifications as Trace Event JSON, for Perfetto."""
    from pgdrill.cli.profiles.output import write_output
    from pgdrill.cli.profiles.run_choice import matching_cells
    from pgdrill.instruments.journey.readings import Journeys
    from pgdrill.instruments.registry import open_run
    from pgdrill.output.trace_events import trace_json
    from pgdrill.runs.names import cell_label

    run = open_run(path)
    cells = matching_cells(run, options.Choice(scenario, builds, params))
    captures = [capture for cell in cells for capture in run.captures(cell)]
    journeys = [(capture.cell, reading) for capture in captures for reading in capture.readings_of(Journeys)]
    stretches = {cell_label(cell): reading.stretch for cell, reading in journeys if reading.stretch}
    if not stretches:
        reasons = [capture.not_measured["journey"] for capture in captures if "journey" in capture.not_measured]
        reason = reasons[0] if reasons else "it takes the `journey` pass; add it to --passes"
        raise PgdrillError(f"{path} has no timeline: {reason}")
    write_output(trace_json(dict(stretches)).encode(), out)
