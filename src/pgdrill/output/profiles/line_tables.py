"""Rankings by source line."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from pgdrill.output.profiles.tables import heading, with_source
from pgdrill.profiles.diff.compare import Diff
from pgdrill.profiles.source_lines import LineChange, LineCost
from pgdrill.profiles.views.view import View
from pgdrill.tables import Column, Format, Table, Value

_OWN = "A line's self includes the libraries and the kernel that it calls, and its total all that it calls."
_TEXT = 44  # characters


def top_lines(view: View, ranked: Sequence[LineCost], form: Format) -> Table:
    columns = [
        Column("self_percent", "self\n%", ".2f"),
        Column("self", "self"),
        Column("total_percent", "total\n%", ".2f"),
        Column("total", "total"),
        *_place_columns("line"),
    ]
    rows: list[list[Value]] = [
        [
            view.percent(one.own),
            view.cost(one.own),
            view.percent(one.total),
            view.cost(one.total),
            *_place(one, form, one.line),
        ]
        for one in ranked
    ]
    table = Table(heading(view), columns, rows, [f"Costs are in {view.scale.unit}. {_OWN}", *view.notes])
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
    rows: list[list[Value]] = [
        [
            one.own.before,
            one.own.after,
            one.own.delta,
            one.total.delta,
            one.verdict,
            *_place(one, form, one.line, one.line_before),
        ]
        for one in changes
    ]
    sides = f"{diff.before.profile.name} to {diff.after.profile.name}"
    notes = [f"{_OWN} Only a change beyond the noise has a verdict.", *diff.notes]
    return with_source(Table(f"From {sides}, by line, in {diff.unit}.", columns, rows, notes), sides, diff.unit, form)


def _place_columns(*lines: str) -> list[Column]:
    numbers = (Column(key, key.replace("_", "\n"), "d") for key in lines)
    return [Column("file", "file"), *numbers, Column("function", "function"), Column("source", "source")]


def _place(one: LineCost | LineChange, form: Format, *lines: int | None) -> list[Value]:
    text = " ".join(one.text.split())
    if form in (Format.CSV, Format.JSON):
        return [one.file, *lines, one.function, text]
    return [PurePosixPath(one.file).name, *(line or "" for line in lines), one.function, text[:_TEXT]]
