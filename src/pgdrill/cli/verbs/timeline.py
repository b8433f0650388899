"""pgdrill timeline"""

from pathlib import Path
from typing import Annotated

import typer

from pgdrill.cli.options import RunArgument
from pgdrill.cli.profiles import options
from pgdrill.errors import PgdrillError

app = typer.Typer()


@app.command()
def timeline(
    path: RunArgument,
    scenario: options.ScenarioOption = None,
    build: options.BuildOption = None,
    param: options.ParamOption = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="FILE", help="Default: standard output.")] = None,
) -> None:
    """Write a short stretch of a run's notifications as Trace Event JSON, for Perfetto."""
    from pgdrill.cli.profiles.choice import Choice
    from pgdrill.cli.profiles.output import deliver
    from pgdrill.cli.profiles.run_choice import chosen_cells
    from pgdrill.instruments.journey.readings import Journeys
    from pgdrill.instruments.registry import open_run
    from pgdrill.output.trace_events import trace_json
    from pgdrill.runs.names import cell_label

    run = open_run(path)
    cells = chosen_cells(run, Choice(scenario, tuple(build or ()), tuple(param or ())))
    captures = [capture for cell in cells for capture in run.captures(cell)]
    stretches = {
        cell_label(capture.cell): reading.stretch
        for capture in captures
        for reading in capture.readings
        if isinstance(reading, Journeys) and reading.stretch
    }
    if not stretches:
        reasons = [capture.not_measured["journey"] for capture in captures if "journey" in capture.not_measured]
        raise PgdrillError(
            f"{path} has no timeline: {[*reasons, 'it takes the `journey` pass; add it to --passes'][0]}"
        )
    deliver(trace_json(dict(stretches)).encode(), out)
