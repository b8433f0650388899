"""pgdrill diff"""

from pathlib import Path
from typing import Annotated

import typer

from pgdrill.cli.options import FormatOption
from pgdrill.cli.profiles import options
from pgdrill.errors import UsageError
from pgdrill.tables import Format, write_tables

app = typer.Typer()


@app.command()
def diff(
    first: options.Input,
    second: Annotated[
        str | None, typer.Argument(metavar="[INPUT]", help="Without it, a run's builds are compared with its baseline.")
    ] = None,
    scenario: options.ScenarioOption = None,
    build: Annotated[
        list[str] | None, typer.Option("--build", metavar="NAME", help="Of a run folder. Twice: before, then after.")
    ] = None,
    param: options.ParamOption = None,
    role: options.RoleOption = None,
    off_cpu: options.OffCpuOption = False,
    event: options.EventOption = None,
    unit: options.UnitOption = None,
    transactions: Annotated[
        str | None, typer.Option("--transactions", metavar="N,M", help="How many each of two files covers.")
    ] = None,
    root: options.RootOption = None,
    focus: options.FocusOption = None,
    ignore: options.IgnoreOption = None,
    limit: options.LimitOption = 20,
    min_percent: options.MinPercentOption = 1,
    depth: options.DepthOption = None,
    kernel: options.KernelOption = options.Kernel.CLOSED,
    svg: Annotated[
        Path | None,
        typer.Option("--svg", "--out", "-o", metavar="FILE", help="Also draw the differential flame graph."),
    ] = None,
    lines: options.LinesOption = False,
    form: FormatOption = Format.TEXT,
) -> None:
    """Show which functions cost more or less in one profile than in another."""
    from pgdrill.cli.profiles.choice import Choice
    from pgdrill.cli.profiles.inputs import warn_of_stacks
    from pgdrill.cli.profiles.output import deliver, refuse_overwriting
    from pgdrill.cli.profiles.pairs import load_pairs
    from pgdrill.output.profiles.diff_tables import changed_lines, diff_tables
    from pgdrill.output.profiles.flame_svg import diff_svg
    from pgdrill.output.profiles.tables import for_format
    from pgdrill.postgres.stacks.idle import is_idle
    from pgdrill.postgres.stacks.trunk import default_root
    from pgdrill.profiles.diff.compare import diff_profiles
    from pgdrill.profiles.source_lines import diff_lines
    from pgdrill.profiles.views.view import Selection

    if svg and lines:
        raise UsageError("--svg draws functions, so leave out --lines")
    refuse_overwriting(svg, first, second or first)
    choice = Choice(scenario, tuple(build or ()), tuple(param or ()), role, off_cpu, event, unit, lines)
    pairs = load_pairs(first, second, choice, transactions)
    if svg and len(pairs) > 1:
        listed = "".join(f"\n  {before.name} to {after.name}" for before, after in pairs)
        raise UsageError(f"--svg draws one comparison; choose it with --scenario, --param and --build:{listed}")
    tables = []
    for before, after in pairs:
        warn_of_stacks(before, after)
        selection = Selection(root, tuple(focus or ()), tuple(ignore or ()), kernel is options.Kernel.OPEN)
        if lines:
            compared, changes = diff_lines(before, after, selection, is_idle)
            tables.append(changed_lines(compared, changes[: limit or None], form))
            continue
        compared = diff_profiles(before, after, selection, tree_root=default_root(before, after), is_idle=is_idle)
        tables += diff_tables(compared, form, limit, min_percent, depth)
        if svg:
            deliver(diff_svg(compared).encode(), svg)
    # CSV holds one table, the ranking.
    print(write_tables(for_format(tables[::2] if form is Format.CSV and not lines else tables, form), form), end="")
