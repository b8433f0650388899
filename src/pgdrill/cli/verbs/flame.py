"""pgdrill flame"""

from pathlib import Path
from typing import Annotated

import typer

from pgdrill.cli.profiles import options

app = typer.Typer()


@app.command()
def flame(
    source: options.Input,
    scenario: options.ScenarioOption = None,
    build: options.BuildOption = None,
    param: options.ParamOption = None,
    role: options.RoleOption = None,
    off_cpu: options.OffCpuOption = False,
    event: options.EventOption = None,
    unit: options.UnitOption = None,
    root: options.RootOption = None,
    focus: options.FocusOption = None,
    ignore: options.IgnoreOption = None,
    min_percent: options.MinPercentOption = 0.1,
    depth: options.DepthOption = None,
    kernel: options.KernelOption = options.Kernel.OPEN,
    out: options.OutOption = None,
    drill_down_file: Annotated[
        Path | None, typer.Option("--tree", metavar="FILE", help="Also write the drill-down, from the same reading.")
    ] = None,
) -> None:
    """Draw a flame graph as SVG."""
    from dataclasses import replace

    from pgdrill.cli.profiles.choice import Choice
    from pgdrill.cli.profiles.inputs import load_one, warn_of_stacks
    from pgdrill.cli.profiles.output import deliver, refuse_overwriting
    from pgdrill.output.profiles.flame_svg import flame_svg
    from pgdrill.output.profiles.tables import usual_drill_down
    from pgdrill.postgres.stacks.trunk import default_root
    from pgdrill.profiles.views.view import Selection, make_view
    from pgdrill.system.progress import warn

    refuse_overwriting(out, source)
    refuse_overwriting(drill_down_file, source)
    profile = load_one(source, Choice(scenario, tuple(build or ()), tuple(param or ()), role, off_cpu, event, unit))
    warn_of_stacks(profile)
    selection = Selection(root, tuple(focus or ()), tuple(ignore or ()), kernel is options.Kernel.OPEN)
    view = make_view(profile, selection)
    for note in view.notes:
        warn(note)
    deliver(flame_svg(view, min_percent, depth).encode(), out)
    if drill_down_file:
        view = make_view(profile, replace(selection, root=root or default_root(profile), kernel=True))
        deliver(usual_drill_down(view).encode(), drill_down_file)
