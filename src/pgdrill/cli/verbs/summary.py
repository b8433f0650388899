"""pgdrill summary"""

from typing import Annotated

import typer

from pgdrill.cli.options import FormatOption, RunArgument
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.system.progress import warn
from pgdrill.tables import Format, write_tables

app = typer.Typer()


@app.command()
def summary(
    path: RunArgument,
    table: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Only: findings, hosts, overview, verdicts, costs, groups, studies, bill, throughput, delivery, "
            "latency, waits, journey, locks, functions or quality; of an attach also load, channels, listeners "
            "or live.",
        ),
    ] = None,
    form: FormatOption = Format.TEXT,
) -> None:
    """Print a run's results: throughput, verdicts, findings and the bill for one NOTIFY."""
    from pgdrill.instruments.registry import open_run
    from pgdrill.output.notices import warnings_prose
    from pgdrill.output.summary import findings_text, summary_sections, summary_text
    from pgdrill.summaries import summarize

    run = open_run(path)
    results = summarize(run)
    if not results.results:
        raise PgdrillError(" ".join([f"{path} holds no finished measurement.", *(n.text for n in results.warnings)]))
    if table is None:
        print(summary_text(run, results, form), end="")
        for notice in results.warnings if form in (Format.CSV, Format.JSON) else []:
            warn(notice.text)
        return
    sections = {section.key: section.tables for section in summary_sections(results)}
    if table == "findings":
        print(findings_text(results, form), end="")
    elif table in sections:
        print(write_tables(sections[table], form), end="")
    else:
        raise UsageError(f"--table {table}: this run has {', '.join(['findings', *sections])}")
    for text in warnings_prose(results).items:
        warn(text)
