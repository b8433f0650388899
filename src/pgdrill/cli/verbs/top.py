from enum import StrEnum
from typing import Annotated

from typer import Option

from pgdrill.cli.options import FormatOption
from pgdrill.cli.profiles import options
from pgdrill.tables import Format, write_tables


class Sort(StrEnum):
    SELF = "self"
    TOTAL = "total"


def top(
    source: options.InputArgument,
    choice: options.Choice,
    stacks: options.StackFilter,
    sort: Annotated[Sort, Option(help="A total includes all that a function calls.")] = Sort.SELF,
    limit: options.LimitOption = 25,
    min_percent: options.MinPercentOption = 0,
    kernel: options.KernelOption = options.Kernel.OPEN,
    lines: options.LinesOption = False,
    form: FormatOption = Format.TEXT,
) -> None:
    """Rank functions, or source lines, by their own or their total cost."""
    from pgdrill.cli.profiles.inputs import load_views, selection_of
    from pgdrill.output.profiles.tables import for_format, top_lines, top_table
    from pgdrill.profiles.source_lines import ranked_lines
    from pgdrill.profiles.views.view import ranked_costs

    choice.lines = lines
    tables = []
    for view in load_views(source, choice, selection_of(stacks, kernel)):
        if lines:
            tables.append(top_lines(view, ranked_lines(view, sort is Sort.TOTAL, min_percent)[: limit or None], form))
        else:
            ranked = ranked_costs(view, by_total=sort is Sort.TOTAL, min_percent=min_percent)
            tables.append(top_table(view, ranked[: limit or None], form))
    print(write_tables(for_format(tables, form), form), end="")
