"""Drill-downs and rankings of one profile."""

from collections.abc import Sequence

from pgdrill.profiles.profile import COUNTS, SAMPLES
from pgdrill.profiles.views.drill_down import Layout, Line, drill_down
from pgdrill.profiles.views.function_costs import FunctionCost
from pgdrill.profiles.views.view import View
from pgdrill.system.text import printable
from pgdrill.tables import Column, Format, Table, Value, number, paragraph, write_tables

_INDENTED_LEVELS = 60


def heading(view: View) -> str:
    """What the profile is, and the total that its shares are of."""
    profile = view.profile
    total = f"{number(view.cost(view.total))} {view.scale.unit}"
    if profile.off_cpu:
        total += " off the CPU"
    if profile.samples and profile.unit != SAMPLES:
        total += f", from {profile.samples:,} samples"
    return f"{profile.name}: 100% is {total}."


def indent(depth: int) -> str:
    """Very deep levels are numbered instead, or the output would grow with the square of the depth."""
    return "   " * depth if depth <= _INDENTED_LEVELS else "   " * _INDENTED_LEVELS + f"[{depth}] "


def usual_drill_down(view: View) -> str:
    """As text. Off the CPU every branch is opened, since the largest is mostly an idle wait."""
    return _tree_text(view, drill_down(view, Layout(every_branch=view.profile.off_cpu)), upwards=False)


def write_drill_downs(trees: Sequence[tuple[View, list[Line]]], form: Format, upwards: bool = False) -> str:
    if form is Format.TEXT:
        return "\n".join(_tree_text(view, lines, upwards) for view, lines in trees)
    return write_tables(for_format([_tree_table(view, lines, form, upwards) for view, lines in trees], form), form)


def _tree_title(view: View, upwards: bool) -> str:
    return heading(view) + (f" Callers of {view.root}:" if upwards else "")


def _tree_text(view: View, lines: Sequence[Line], upwards: bool) -> str:
    title = _tree_title(view, upwards)
    costs = [number(view.cost(line.total)) for line in lines]
    calls = [
        f"{indent(line.depth)}{line.mark} {view.percent(line.total):.2f}% {printable(line.name)}" for line in lines
    ]
    unit = printable(view.scale.unit).split(" ", 1)
    head = [f"{unit[0]} per", unit[1].removeprefix("per ")] if view.profile.per and len(unit) > 1 else [" ".join(unit)]
    width = max(map(len, [*costs, *head]))
    body = [f"{cost:>{width}}  {call}" for cost, call in zip(costs, calls, strict=True)]
    notes = ["", *map(paragraph, view.notes)] if view.notes else []
    return "\n".join([paragraph(title), "", *(line.rjust(width) for line in head), *body, *notes]) + "\n"


def _tree_table(view: View, lines: Sequence[Line], form: Format, upwards: bool) -> Table:
    columns = [Column("function", "function"), Column("percent", "%", ".2f"), Column("total", view.scale.unit)]
    columns += [] if upwards else [Column("self", "self")]
    rows: list[list[Value]] = []
    for line in lines:
        name = f"{indent(line.depth)}{line.mark} {line.name}" if form is Format.MD else line.name
        row: list[Value] = [name, view.percent(line.total), view.cost(line.total), view.cost(line.own)]
        rows.append(row[: len(columns)] if form is Format.MD else [line.depth, *row[: len(columns)]])
    if form is not Format.MD:
        columns.insert(0, Column("depth", "depth"))
    return with_source(
        Table(_tree_title(view, upwards), columns, rows, view.notes), view.profile.name, view.scale.unit, form
    )


def top_table(view: View, ranked: Sequence[tuple[str, FunctionCost]], form: Format) -> Table:
    columns = [
        Column("self_percent", "self\n%", ".2f"),
        Column("self", "self"),
        Column("total_percent", "total\n%", ".2f"),
        Column("total", "total"),
        Column("function", "function"),
    ]
    rows: list[list[Value]] = [
        [view.percent(own), view.cost(own), view.percent(total), view.cost(total), name]
        for name, (own, total) in ranked
    ]
    unit = "the file's own counts" if view.scale.unit == COUNTS else view.scale.unit
    notes = [f"Costs are in {unit}. A total includes all that the function calls.", *view.notes]
    return with_source(Table(heading(view), columns, rows, notes), view.profile.name, view.scale.unit, form)


def with_source(table: Table, profile: str, unit: str, form: Format) -> Table:
    """Programs get the profile's name and the unit in every row, since CSV has no title."""
    if form in (Format.TEXT, Format.MD):
        return table
    columns = [*table.columns, Column("unit", "unit"), Column("profile", "profile")]
    return Table(table.title, columns, [[*row, unit, profile] for row in table.rows], table.notes)


def for_format(tables: list[Table], form: Format) -> list[Table]:
    """Like tables become one in CSV, which has one header."""
    if form is not Format.CSV:
        return tables
    return [Table("", tables[0].columns, [row for table in tables for row in table.rows])]
