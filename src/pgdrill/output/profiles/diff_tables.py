"""A difference between two profiles: ranked by function or by source line, and as a tree."""

from collections.abc import Sequence

from pgdrill.output.profiles.figures import shown_change
from pgdrill.output.profiles.tables import LINE_NOTE, call_cells, call_columns, line_cells, line_columns, with_source
from pgdrill.profiles.diff.compare import Diff, diff_drill_down
from pgdrill.profiles.diff.ranking import MOVED
from pgdrill.profiles.source_lines import LineChange
from pgdrill.tables import Column, Format, Table, Value, number

_VERDICT = Column("verdict", "verdict")


def diff_tables(
    diff: Diff, form: Format = Format.TEXT, limit: int = 20, min_percent: float = 1, depth: int | None = None
) -> list[Table]:
    spec = ",.0f" if max(diff.whole.before, diff.whole.after) >= 1000 else ",.2f"
    tables = [_ranked(diff, limit, spec, form), _tree(diff, min_percent, depth, spec, form)]
    sides = f"{diff.before.profile.name} to {diff.after.profile.name}"
    return [with_source(table, sides, diff.unit, form) for table in tables]


def changed_lines(diff: Diff, changes: Sequence[LineChange], form: Format) -> Table:
    columns = [*_columns("self", "self\n", ",.2f"), Column("total_change", "total\nchange", "+,.2f"), _VERDICT]
    rows = []
    for change in changes:
        place = line_cells(change, form, change.line, change.line_before)
        rows.append([*shown_change(diff, change.own), shown_change(diff, change.total)[-1], change.verdict, *place])
    sides = f"{diff.before.profile.name} to {diff.after.profile.name}"
    notes = [f"{LINE_NOTE} Only a change beyond the noise has a verdict.", *diff.notes]
    table = Table(f"From {sides}, by line, in {diff.unit}.", columns + line_columns("line", "line_before"), rows, notes)
    return with_source(table, sides, diff.unit, form)


def _ranked(diff: Diff, limit: int, spec: str, form: Format) -> Table:
    sides = [view.profile for view in (diff.before, diff.after)]
    old, new = (side.name + (f" ({side.counted_samples:,} samples)" if side.counted_samples else "") for side in sides)
    title = ", ".join(filter(None, [f"From {old} to {new}", diff.qualifier]))
    if diff.absolute:
        title += f": {number(diff.whole.before)} to {number(diff.whole.after)} {diff.unit} in all."
    else:
        title += f", in {diff.unit}."
    changed = sum(1 for function in diff.functions if function.real_change)
    note = f"{changed:,} of {len(diff.functions):,} functions changed by more than noise explains"
    if moved := sum(function.verdict == MOVED for function in diff.functions):
        note += f", and in {moved:,} more the cost only moved within a caller, as it does with a new name or wrapper"
    notes = [f"{note}. Only those have a verdict. A total includes all that the function calls.", *diff.notes]
    if not diff.functions:
        notes[0] = "Both profiles have only idle time, so there is nothing to compare."
    shown = diff.functions[: limit or None]
    columns = _columns("self", "self\n", spec) + _columns("total", "total\n", spec)
    rows: list[list[Value]] = [
        [*shown_change(diff, function.own), *shown_change(diff, function.total), function.verdict, function.name]
        for function in shown
    ]
    if form is Format.TEXT:  # Leave out "self after", so that the table fits in an email.
        del columns[1]
        for row in rows:
            del row[1]
    return Table(title, [*columns, _VERDICT, Column("function", "function")], rows, notes)


def _tree(diff: Diff, min_percent: float, depth: int | None, spec: str, form: Format) -> Table:
    columns = [*_columns("total", "", spec), Column("self_change", "self\nchange", f"+{spec}"), _VERDICT]
    rows = []
    for level, mark, node in diff_drill_down(diff, min_percent, depth):
        verdict = f"self {node.own.verdict}" if node.own.verdict and not node.total.verdict else node.total.verdict
        figures = [*shown_change(diff, node.total), shown_change(diff, node.own)[-1]]
        rows.append([*figures, verdict, *call_cells(level, mark, node.name, form)])
    return Table(f"Calls, opened towards each change, in {diff.unit}.", [*columns, *call_columns(form)], rows)


def _columns(key: str, title: str, spec: str) -> list[Column]:
    costs = [Column(f"{key}_{side}", f"{title}{side}", spec) for side in ("before", "after")]
    return [*costs, Column(f"{key}_change", f"{title}change", f"+{spec}")]
