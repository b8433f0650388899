"""The verb that says what works on this host."""

import typer

from pgdrill.cli.options import FormatOption
from pgdrill.tables import Column, Format, Table, Value, write_tables

app = typer.Typer()


@app.command()
def doctor(form: FormatOption = Format.TEXT) -> None:
    """Try each capability for real, and name the fix for what fails. Exits with 1 if anything does."""
    from pgdrill.doctor.trials import examine

    outcomes = list(examine())
    columns = [Column("capability", "capability"), Column("works", "works"), Column("needed_for", "needed for")]
    rows: list[list[Value]] = [[o.name, "no" if o.problem else "yes", o.needed_for] for o in outcomes]
    table = Table("What works on this host", columns, rows)
    if form in (Format.CSV, Format.JSON):
        columns.append(Column("problem", "problem"))
        for row, outcome in zip(rows, outcomes, strict=True):
            row.append(outcome.problem or "")
    else:
        table.notes = [f"{outcome.name}: {outcome.problem}" for outcome in outcomes if outcome.problem]
    print(write_tables([table], form), end="")
    if any(outcome.problem for outcome in outcomes):
        raise typer.Exit(1)
