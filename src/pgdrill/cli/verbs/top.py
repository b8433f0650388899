"""pgdrill top"""

from enum import StrEnum
from typing import Annotated

import typer

from pgdrill.cli.options import FormatOption
from pgdrill.cli.profiles import options
from pgdrill.tables import Format, write_tables

app = typer.Typer()


class Order(StrEnum):
    SELF = "self"
    TOTAL = "total"


@app.command()
def top(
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
    sort: Annotated[Order, typer.Option("--sort", help="A total includes all that a function calls.")] = Order.SELF,
    limit: options.LimitOption = 25,
    min_percent: options.MinPercentOption = 0,
    kernel: options.KernelOption = options.Kernel.OPEN,
    lines: options.LinesOption = False,
    form: FormatOption = Format.TEXT,
) -> None:
    """Rank functions, or source lines, by their own or their total cost."""
    from pgdrill.cli.profiles.choice import Choice
    from pgdrill.cli.profiles.inputs import load_views
    from pgdrill.output.profiles.tables import for_format, top_lines, top_table
    from pgdrill.profiles.source_lines import ranked_lines
    from pgdrill.profiles.views.function_costs import ranked_costs
    from pgdrill.profiles.views.view import Selection

    choice = Choice(scenario, tuple(build or ()), tuple(param or ()), role, off_cpu, event, unit, lines)
    selection = Selection(root, tuple(focus or ()), tuple(ignore or ()), kernel is options.Kernel.OPEN)
    tables = []
    for view in load_views(source, choice, selection):
        if lines:
            tables.append(top_lines(view, ranked_lines(view, sort is Order.TOTAL, min_percent)[: limit or None], form))
            continue
        ranked = ranked_costs(view, by_total=sort is Order.TOTAL, min_percent=min_percent)
        tables.append(top_table(view, ranked[: limit or None], form))
    print(write_tables(for_format(tables, form), form), end="")
