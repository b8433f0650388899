"""The steps and the result of a bisection."""

from pgdrill.benchmark.bisection import ONLY_LOSSES, SHORT_ID, Bisection
from pgdrill.output.exports import as_json
from pgdrill.tables import Column, Format, Table, Value, paragraph, write_tables


def bisection_text(steps: Bisection, form: Format) -> str:
    found = steps.suspects
    if form is Format.JSON:
        first = found[0] if len(found) == 1 else None
        return as_json({"first_bad": first, "suspects": found, "good": steps.good, "steps": steps.taken})
    columns = [
        Column("commit", "commit"),
        Column("answer", "answer"),
        *(Column(key, key, ".3f") for key in ("ratio", "low", "high")),
        Column("subject", "subject"),
    ]
    rows: list[list[Value]] = [
        [
            step.commit[:SHORT_ID],
            step.answer + "?" * (not step.sure),
            *("" if number is None else number for number in (step.ratio, step.low, step.high)),
            step.subject[:30],
        ]
        for step in steps.taken
    ]
    notes = [f"The ratio is of {steps.metric}, over that of {steps.good[:SHORT_ID]}."]
    if steps.limit != ONLY_LOSSES:
        notes[0] += f" Bad is {steps.limit:.1%} worse or more."
    if any(step.invalid for step in steps.taken):
        notes.append("A bad commit with no ratio loses or duplicates notifications.")
    if not all(step.sure for step in steps.taken):
        notes.append("An answer marked ? was not decided within --time, so the result may be wrong.")
    table = write_tables([Table("Bisection", columns, rows, notes)], form)
    if form is Format.CSV:
        return table
    title = "The first bad commit is" if len(found) == 1 else "The first bad commit is one of"
    lines = [paragraph(f"{commit} {steps.history.subject(commit)}", "  ", "    ") for commit in found]
    return "\n".join([table, f"{title}:", *lines, ""])
