from typer import Exit

from pgdrill.cli.options import FormatOption
from pgdrill.tables import Column, Format, table_of, write_tables


def doctor(form: FormatOption = Format.TEXT) -> None:
    """Try each capability for real, and name the fix for what fails. Exits with 1 if anything does."""
    from pgdrill.doctor.trials import try_capabilities

    capabilities = list(try_capabilities())
    notes = [f"{capability.name}: {capability.problem}" for capability in capabilities if capability.problem]
    columns = [
        Column("capability", "capability", read=lambda capability: capability.name),
        Column("works", "works", read=lambda capability: "no" if capability.problem else "yes"),
        Column("needed_for", "needed for"),
    ]
    if form in (Format.CSV, Format.JSON):
        columns.append(Column("problem", "problem", read=lambda capability: capability.problem or ""))
        notes = []
    print(write_tables([table_of("What works on this host", capabilities, columns, *notes)], form), end="")
    if any(capability.problem for capability in capabilities):
        raise Exit(1)
