"""The ranked table and the tree of a difference between two profiles."""

from pgdrill.output.profiles.tables import call_cells, call_columns, with_source
from pgdrill.profiles.diff.compare import Diff, diff_drill_down
from pgdrill.profiles.diff.noise import Change
from pgdrill.tables import Column, Format, Table, Value, number


def diff_tables(
    diff: Diff, form: Format = Format.TEXT, limit: int = 20, min_percent: float = 1, depth: int | None = None
) -> list[Table]:
    tables = [_ranked(diff, limit, form), _tree(diff, min_percent, depth, form)]
    sides = f"{diff.before.profile.name} to {diff.after.profile.name}"
    return [with_source(table, sides, diff.unit, form) for table in tables]


def _ranked(diff: Diff, limit: int, form: Format) -> Table:
    sides = [view.profile for view in (diff.before, diff.after)]
    old, new = (side.name + (f" ({side.samples:,} samples)" if side.samples else "") for side in sides)
    title = f"From {old} to {new}{', off the CPU' if sides[0].off_cpu else ''}"
    if diff.absolute:
        title += f": {number(diff.whole.before)} to {number(diff.whole.after)} {diff.unit} in all."
    else:
        title += f", in {diff.unit}."
    changed = sum(1 for function in diff.functions if function.verdict)
    notes = [
        f"{changed:,} of {len(diff.functions):,} functions changed by more than noise explains; only those "
        "have a verdict. A total includes all that the function calls.",
        *diff.notes,
    ]
    shown = diff.functions[: limit or None]
    columns = [*_columns(diff, "self", "self\n"), *_columns(diff, "total", "total\n")]
    rows = [[*_cells(function.own), *_cells(function.total), function.verdict, function.name] for function in shown]
    if form is Format.TEXT:  # Leave out "self after", so that the table fits in an email.
        del columns[1]
        for row in rows:
            del row[1]
    return Table(title, [*columns, Column("verdict", "verdict"), Column("function", "function")], rows, notes)


def _tree(diff: Diff, min_percent: float, depth: int | None, form: Format) -> Table:
    columns = [*_columns(diff, "total", ""), _columns(diff, "self", "self\n")[-1], Column("verdict", "verdict")]
    rows = []
    for level, mark, node in diff_drill_down(diff, min_percent, depth):
        verdict = node.total.verdict
        if not verdict and node.own.verdict:
            verdict = f"self {node.own.verdict}"
        rows.append([*_cells(node.total), node.own.delta, verdict, *call_cells(level, mark, node.name, form)])
    return Table(f"Calls, opened towards each change, in {diff.unit}.", [*columns, *call_columns(form)], rows)


def _columns(diff: Diff, key: str, title: str) -> list[Column]:
    spec = ",.0f" if max(diff.whole.before, diff.whole.after) >= 1000 else ",.2f"
    return [
        Column(f"{key}_before", f"{title}before", spec),
        Column(f"{key}_after", f"{title}after", spec),
        Column(f"{key}_change", f"{title}change", f"+{spec}"),
    ]


def _cells(change: Change) -> list[Value]:
    return [change.before, change.after, change.delta]
