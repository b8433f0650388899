"""Drill-downs of one profile, and its rankings by function and by source line."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from pgdrill.output.profiles.figures import percent_text, shown_cost, shown_percent
from pgdrill.profiles.profile import COUNTS, SAMPLES
from pgdrill.profiles.source_lines import LineChange, LineCost
from pgdrill.profiles.views.drill_down import Layout, Line, drill_down
from pgdrill.profiles.views.view import FunctionCost, View
from pgdrill.system.text import printable
from pgdrill.tables import Column, Format, Table, Value, number, pad, paragraph, text_width, write_tables

LINE_NOTE = "A line's self includes the libraries and the kernel that it calls, and its total all that it calls."
_FOR_PEOPLE = (Format.TEXT, Format.MD)
_COST_COLUMNS = (
    Column("self_percent", "self\n%", ".2f"),
    Column("self", "self"),
    Column("total_percent", "total\n%", ".2f"),
    Column("total", "total"),
)
_MAX_INDENTED_DEPTH = 60
_MAX_SOURCE_CHARACTERS = 44


def _heading(view: View, upwards: bool = False) -> str:
    """Return a sentence that names the profile and says what cost 100% stands for."""
    profile = view.profile
    total = f"{number(view.cost(view.total))} {view.scale.unit}"
    if profile.qualifier:
        total += f" {profile.qualifier}"
    if profile.counted_samples and profile.unit != SAMPLES:
        total += f", from {profile.counted_samples:,} samples"
    return f"{profile.name}: 100% is {total}." + (f" Callers of {view.root}:" if upwards else "")


def _indent(depth: int) -> str:
    """Indent a call. Very deep levels are numbered, or the output would grow with the square of the depth."""
    return "   " * depth if depth <= _MAX_INDENTED_DEPTH else "   " * _MAX_INDENTED_DEPTH + f"[{depth}] "


def usual_drill_down(view: View) -> str:
    """Return the default drill-down as text. With waits in it, the largest branch is often one, so all are opened."""
    has_waits = view.profile.off_cpu or view.profile.under_lock
    return _tree_text(view, drill_down(view, Layout(every_branch=has_waits)), upwards=False)


def write_drill_downs(trees: Sequence[tuple[View, list[Line]]], form: Format, upwards: bool = False) -> str:
    if form is Format.TEXT:
        return "\n".join(_tree_text(view, lines, upwards) for view, lines in trees)
    return write_tables(for_format([_tree_table(view, lines, form, upwards) for view, lines in trees], form), form)


def _tree_text(view: View, lines: Sequence[Line], upwards: bool) -> str:
    unit = printable(view.scale.unit)
    head = [unit]
    if view.profile.per and " " in unit:
        quantity, per = unit.split(" ", 1)
        head = [f"{quantity} per", per.removeprefix("per ")]
    costs = [number(shown_cost(view, line.total)) for line in lines]
    width = max(map(text_width, [*costs, *head]))
    rows = [pad(text, width, right_aligned=True) for text in head]
    for cost, line in zip(costs, lines, strict=True):
        call = f"{line.mark} {percent_text(view, line.total)} {printable(line.name)}"
        rows.append(f"{cost:>{width}}  {_indent(line.depth)}{call}")
    notes = ["", *map(paragraph, view.notes)] if view.notes else []
    return "\n".join([paragraph(_heading(view, upwards)), "", *rows, *notes]) + "\n"


def _tree_table(view: View, lines: Sequence[Line], form: Format, upwards: bool) -> Table:
    columns = [*call_columns(form), Column("percent", "%", ".2f"), Column("total", view.scale.unit)]
    if not upwards:
        columns.append(Column("self", "self"))
    rows = []
    for line in lines:
        row = call_cells(line.depth, line.mark, line.name, form)
        row += [shown_percent(view, line.total), shown_cost(view, line.total)]
        rows.append(row if upwards else [*row, shown_cost(view, line.own)])
    table = Table(_heading(view, upwards), columns, rows, view.notes)
    return with_source(table, view.profile.name, view.scale.unit, form)


def call_columns(form: Format) -> list[Column]:
    function = Column("function", "function")
    return [function] if form in _FOR_PEOPLE else [Column("depth", "depth"), function]


def call_cells(depth: int, mark: str, name: str, form: Format) -> list[Value]:
    """Return a call's place in a tree: an indented name for people, and a depth and a name for programs."""
    return [f"{_indent(depth)}{mark} {name}"] if form in _FOR_PEOPLE else [depth, name]


def top_table(view: View, ranked: Sequence[tuple[str, FunctionCost]], form: Format) -> Table:
    columns = [*_COST_COLUMNS, Column("function", "function")]
    rows = [[*_cost_cells(view, own, total), name] for name, (own, total) in ranked]
    unit = "the file's own counts" if view.scale.unit == COUNTS else view.scale.unit
    notes = [f"Costs are in {unit}. A total includes all that the function calls.", *view.notes]
    return with_source(Table(_heading(view), columns, rows, notes), view.profile.name, view.scale.unit, form)


def top_lines(view: View, ranked: Sequence[LineCost], form: Format) -> Table:
    columns = [*_COST_COLUMNS, *line_columns("line")]
    rows = [[*_cost_cells(view, cost.own, cost.total), *line_cells(cost, form, cost.line)] for cost in ranked]
    table = Table(_heading(view), columns, rows, [f"Costs are in {view.scale.unit}. {LINE_NOTE}", *view.notes])
    return with_source(table, view.profile.name, view.scale.unit, form)


def _cost_cells(view: View, own: float, total: float) -> list[Value]:
    return [shown_percent(view, own), shown_cost(view, own), shown_percent(view, total), shown_cost(view, total)]


def line_columns(*line_keys: str) -> list[Column]:
    numbers = (Column(key, key.replace("_", "\n"), "d") for key in line_keys)
    return [Column("file", "file"), *numbers, Column("function", "function"), Column("source", "source")]


def line_cells(place: LineCost | LineChange, form: Format, *line_numbers: int | None) -> list[Value]:
    source = " ".join(place.text.split())
    if form not in _FOR_PEOPLE:
        return [place.file, *line_numbers, place.function, source]
    file_name = PurePosixPath(place.file).name
    return [file_name, *(line or "" for line in line_numbers), place.function, source[:_MAX_SOURCE_CHARACTERS]]


def with_source(table: Table, profile: str, unit: str, form: Format) -> Table:
    """Add the unit and the profile's name to every row of a format for programs, since CSV has no title."""
    if form in _FOR_PEOPLE:
        return table
    columns = [*table.columns, Column("unit", "unit"), Column("profile", "profile")]
    return Table(table.title, columns, [[*row, unit, profile] for row in table.rows], table.notes)


def for_format(tables: list[Table], form: Format) -> list[Table]:
    """Join tables that have the same columns into one if the format is CSV, which has only one header."""
    if form is not Format.CSV:
        return tables
    return [Table("", tables[0].columns, [row for table in tables for row in table.rows])]
