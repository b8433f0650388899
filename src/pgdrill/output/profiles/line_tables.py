"""Rankings by source line."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from pgdrill.output.profiles.tables import COST_COLUMNS, FOR_PEOPLE, cost_cells, heading, with_source
from pgdrill.profiles.diff.compare import Diff
from pgdrill.profiles.source_lines import LineChange, LineCost
from pgdrill.profiles.views.view import View
from pgdrill.tables import Column, Format, Table, Value

_SELF_NOTE = "A line's self includes the libraries and the kernel that it calls, and its total all that it calls."
_MAX_SOURCE_CHARACTERS = 44


def top_lines(view: View, ranked: Sequence[LineCost], form: Format) -> Table:
    columns = [*COST_COLUMNS, *_place_columns("line")]
    rows = [[*cost_cells(view, cost.own, cost.total), *_place_cells(cost, form, cost.line)] for cost in ranked]
    table = Table(heading(view), columns, rows, [f"Costs are in {view.scale.unit}. {_SELF_NOTE}", *view.notes])
    return with_source(table, view.profile.name, view.scale.unit, form)


def changed_lines(diff: Diff, changes: Sequence[LineChange], form: Format) -> Table:
    columns = [
        Column("self_before", "self\nbefore", ",.2f"),
        Column("self_after", "self\nafter", ",.2f"),
        Column("self_change", "self\nchange", "+,.2f"),
        Column("total_change", "total\nchange", "+,.2f"),
        Column("verdict", "verdict"),
        *_place_columns("line", "line_before"),
    ]
    rows = []
    for change in changes:
        costs = [change.own.before, change.own.after, change.own.delta, change.total.delta]
        rows.append([*costs, change.verdict, *_place_cells(change, form, change.line, change.line_before)])
    sides = f"{diff.before.profile.name} to {diff.after.profile.name}"
    notes = [f"{_SELF_NOTE} Only a change beyond the noise has a verdict.", *diff.notes]
    return with_source(Table(f"From {sides}, by line, in {diff.unit}.", columns, rows, notes), sides, diff.unit, form)


def _place_columns(*line_keys: str) -> list[Column]:
    line_columns = (Column(key, key.replace("_", "\n"), "d") for key in line_keys)
    return [Column("file", "file"), *line_columns, Column("function", "function"), Column("source", "source")]


def _place_cells(place: LineCost | LineChange, form: Format, *line_numbers: int | None) -> list[Value]:
    source = " ".join(place.text.split())
    if form not in FOR_PEOPLE:
        return [place.file, *line_numbers, place.function, source]
    file_name = PurePosixPath(place.file).name
    return [file_name, *(line or "" for line in line_numbers), place.function, source[:_MAX_SOURCE_CHARACTERS]]
