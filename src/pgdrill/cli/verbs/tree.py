"""pgdrill tree"""

from typing import Annotated

import typer

from pgdrill.cli.options import FormatOption
from pgdrill.cli.profiles import options
from pgdrill.tables import Format

app = typer.Typer()


@app.command()
def tree(
    source: options.Input,
    scenario: options.ScenarioOption = None,
    build: options.BuildOption = None,
    param: options.ParamOption = None,
    role: options.RoleOption = None,
    off_cpu: options.OffCpuOption = False,
    event: options.EventOption = None,
    unit: options.UnitOption = None,
    root: options.RootOption = None,
    callers: Annotated[
        str | None, typer.Option("--callers", metavar="FUNCTION", help="Go upwards instead: who calls this?")
    ] = None,
    focus: options.FocusOption = None,
    ignore: options.IgnoreOption = None,
    every_branch: Annotated[bool, typer.Option("--all", help="Open every branch, not only the largest.")] = False,
    min_percent: options.MinPercentOption = 0.5,
    depth: options.DepthOption = None,
    kernel: options.KernelOption = options.Kernel.CLOSED,
    form: FormatOption = Format.TEXT,
) -> None:
    """Drill down from PostgresMain, opening the largest branch."""
    from pgdrill.cli.profiles.choice import Choice
    from pgdrill.cli.profiles.inputs import load_views
    from pgdrill.output.profiles.tables import write_drill_downs
    from pgdrill.postgres.stacks.trunk import POSTGRES_ROOT
    from pgdrill.profiles.views import drill_down
    from pgdrill.profiles.views.view import Selection

    choice = Choice(scenario, tuple(build or ()), tuple(param or ()), role, off_cpu, event, unit)
    selection = Selection(root or (None if callers else POSTGRES_ROOT), tuple(focus or ()), tuple(ignore or ()))
    views = load_views(source, choice, selection, callers)
    opened = bool(callers) or kernel is options.Kernel.OPEN
    trees = []
    for view in views:
        # A function that is small beside the whole, as most are beside idle time, still shows its callers.
        least = min(min_percent, view.percent(sum(view.stacks.values())) / 10) if callers else min_percent
        layout = drill_down.Layout(least, depth, every_branch or bool(callers), opened)
        trees.append((view, drill_down.drill_down(view, layout)))
    print(write_drill_downs(trees, form, upwards=bool(callers)), end="")
