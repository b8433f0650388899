"""The steps and the result of a bisection."""

from pgdrill.benchmark.bisection import ONLY_LOSSES, SHORT_ID, Bisection
from pgdrill.output.exports import as_json
from pgdrill.tables import Column, Format, Table, Value, paragraph, write_tables


def bisection_text(bisection: Bisection, form: Format) -> str:
    suspects, steps = bisection.suspects, bisection.taken
    if form is Format.JSON:
        first_bad = suspects[0] if len(suspects) == 1 else None
        return as_json({"first_bad": first_bad, "suspects": suspects, "good": bisection.good, "steps": steps})
    columns = [Column(key, key, ".3f") for key in ("commit", "answer", "ratio", "low", "high", "subject")]
    rows: list[list[Value]] = []
    for step in steps:
        ratios = ["" if ratio is None else ratio for ratio in (step.ratio, step.low, step.high)]
        rows.append([step.commit[:SHORT_ID], step.answer + ("" if step.sure else "?"), *ratios, step.subject[:30]])
    limit = "" if bisection.limit == ONLY_LOSSES else f" Bad is {bisection.limit:.1%} worse or more."
    notes = [f"The ratio is of {bisection.metric}, over that of {bisection.good[:SHORT_ID]}.{limit}"]
    if any(step.invalid for step in steps):
        notes.append("A bad commit with no ratio loses or duplicates notifications.")
    if not all(step.sure for step in steps):
        notes.append("An answer marked ? was not decided within --time, so the result may be wrong.")
    table = write_tables([Table("Bisection", columns, rows, notes)], form)
    if form is Format.CSV:
        return table
    title = "The first bad commit is:" if len(suspects) == 1 else "The first bad commit is one of:"
    lines = [paragraph(f"{commit} {bisection.history.subject(commit)}", "  ", "    ") for commit in suspects]
    return "\n".join([table, title, *lines, ""])
