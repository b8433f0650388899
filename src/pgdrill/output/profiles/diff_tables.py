"""The ranked table and the tree of a difference between two profiles."""

from pgdrill.output.profiles.tables import indent, with_source
from pgdrill.profiles.diff.compare import Diff, diff_lines
from pgdrill.profiles.diff.noise import Change
from pgdrill.tables import Column, Format, Table, Value, number


def diff_tables(
    diff: Diff, form: Format = Format.TEXT, limit: int = 20, min_percent: float = 1, depth: int | None = None
) -> list[Table]:
    tables = [_ranked(diff, limit, form), _tree(diff, min_percent, depth, form)]
    return [
        with_source(table, f"{diff.before.profile.name} to {diff.after.profile.name}", diff.unit, form)
        for table in tables
    ]


def _ranked(diff: Diff, limit: int, form: Format) -> Table:
    sides = [view.profile for view in (diff.before, diff.after)]
    old, new = (side.name + (f" ({side.samples:,} samples)" if side.samples else "") for side in sides)
    title = f"From {old} to {new}{', off the CPU' if sides[0].off_cpu else ''}"
    if not diff.absolute:
        title += f", in {diff.unit}."
    else:
        title += f": {number(diff.whole.before)} to {number(diff.whole.after)} {diff.unit} in all."
    marked = sum(bool(function.verdict) for function in diff.functions)
    notes = [
        f"{marked:,} of {len(diff.functions):,} functions changed by more than noise explains; only those "
        "have a verdict. A total includes all that the function calls.",
        *diff.notes,
    ]
    shown = diff.functions[: limit or None]
    columns = [*_columns(diff, "self", "self\n"), *_columns(diff, "total", "total\n")]
    rows: list[list[Value]] = [[*_cells(f.own), *_cells(f.total), f.verdict, f.name] for f in shown]
    if form is Format.TEXT:  # to fit an email
        del columns[1]
        rows = [[row[0], *row[2:]] for row in rows]
    return Table(title, [*columns, Column("verdict", "verdict"), Column("function", "function")], rows, notes)


def _tree(diff: Diff, min_percent: float, depth: int | None, form: Format) -> Table:
    for_people = form in (Format.TEXT, Format.MD)
    columns = [*_columns(diff, "total", ""), _columns(diff, "self", "self\n")[-1], Column("verdict", "verdict")]
    columns += [] if for_people else [Column("depth", "depth")]
    rows: list[list[Value]] = []
    for level, mark, node in diff_lines(diff, min_percent, depth):
        place: list[Value] = [f"{indent(level)}{mark} {node.name}"] if for_people else [level, node.name]
        verdict = node.total.verdict or (node.own.verdict and f"self {node.own.verdict}")
        rows.append([*_cells(node.total), node.own.delta, verdict, *place])
    return Table(
        f"Calls, opened towards each change, in {diff.unit}.", [*columns, Column("function", "function")], rows
    )


def _columns(diff: Diff, key: str, title: str) -> list[Column]:
    spec = ",.0f" if max(diff.whole.before, diff.whole.after) >= 1000 else ",.2f"
    return [
        Column(f"{key}_before", f"{title}before", spec),
        Column(f"{key}_after", f"{title}after", spec),
        Column(f"{key}_change", f"{title}change", f"+{spec}"),
    ]


def _cells(change: Change) -> list[Value]:
    return [change.before, change.after, change.delta]
