from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pgdrill.cli.options import FormatOption
from pgdrill.cli.profiles import options
from pgdrill.errors import UsageError
from pgdrill.tables import Format, write_tables


@dataclass
class _DiffChoice(options.Choice):
    builds: Annotated[
        list[str] | None, Option("--build", metavar="NAME", help="Of a run folder. Twice: before, then after.")
    ] = None


def diff(
    first: options.InputArgument,
    second: Annotated[
        str | None, Argument(metavar="[INPUT]", help="Without it, a run's builds are compared with its baseline.")
    ] = None,
    *,
    choice: _DiffChoice,
    transactions: Annotated[str | None, Option(metavar="N,M", help="How many each of two files covers.")] = None,
    stacks: options.StackFilter,
    limit: options.LimitOption = 20,
    min_percent: options.MinPercentOption = 1,
    depth: options.DepthOption = None,
    kernel: options.KernelOption = options.Kernel.CLOSED,
    svg: Annotated[
        Path | None, Option("--svg", "--out", "-o", metavar="FILE", help="Also draw the differential flame graph.")
    ] = None,
    lines: options.LinesOption = False,
    form: FormatOption = Format.TEXT,
) -> None:
    """Show which functions cost more or less in one profile than in another."""
    from pgdrill.cli.profiles.inputs import selection_of
    from pgdrill.cli.profiles.output import refuse_overwriting, warn_of_problems, write_output
    from pgdrill.cli.profiles.pairs import load_pairs
    from pgdrill.output.profiles.diff_tables import changed_lines, diff_tables
    from pgdrill.output.profiles.flame_svg import diff_svg
    from pgdrill.output.profiles.tables import for_format
    from pgdrill.postgres.stacks.trunk import default_root, is_idle
    from pgdrill.profiles.diff.compare import diff_profiles
    from pgdrill.profiles.source_lines import diff_lines

    if svg and lines:
        raise UsageError("--svg draws functions, so leave out --lines")
    refuse_overwriting(svg, first)
    refuse_overwriting(svg, second or first)
    choice.lines = lines
    pairs = load_pairs(first, second, choice, transactions)
    if svg and len(pairs) > 1:
        listed = "".join(f"\n  {before.name} to {after.name}" for before, after in pairs)
        raise UsageError(f"--svg draws one comparison; choose it with --scenario, --param and --build:{listed}")
    tables, selection = [], selection_of(stacks, kernel)
    for before, after in pairs:
        warn_of_problems(before, after)
        if lines:
            compared, changes = diff_lines(before, after, selection, is_idle)
            tables.append(changed_lines(compared, changes[: limit or None], form))
            continue
        compared = diff_profiles(before, after, selection, tree_root=default_root(before, after), is_idle=is_idle)
        ranking, tree = diff_tables(compared, form, limit, min_percent, depth)
        tables += [ranking] if form is Format.CSV else [ranking, tree]  # CSV holds one table
        if svg:
            write_output(diff_svg(compared).encode(), svg)
    print(write_tables(for_format(tables, form), form), end="")
