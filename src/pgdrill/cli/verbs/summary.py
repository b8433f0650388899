from typing import Annotated

from typer import Option

from pgdrill.cli.options import FormatOption, RunArgument
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.system.progress import warn
from pgdrill.tables import Format, write_tables


def summary(
    path: RunArgument,
    table: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Only: findings, rehearsal, hosts, overview, verdicts, costs, limits, groups, studies, bill, "
            "throughput, delivery, latency, waits, journey, locks, functions or quality; of an attach also load, "
            "channels, listeners or live.",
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
    run_summary = summarize(run)
    if not run_summary.results:
        reasons = [notice.text for notice in run_summary.warnings]
        raise PgdrillError(" ".join([f"{path} holds no finished measurement.", *reasons]))
    if table is None:
        print(summary_text(run, run_summary, form), end="")
        if form in (Format.CSV, Format.JSON):
            for notice in run_summary.warnings:
                warn(notice.text)
        return
    sections = {section.key: section.tables for section in summary_sections(run_summary)}
    if table == "findings":
        print(findings_text(run_summary, form), end="")
    elif table in sections:
        print(write_tables(sections[table], form), end="")
    else:
        raise UsageError(f"--table {table}: this run has {', '.join(['findings', *sections])}")
    for text in warnings_prose(run_summary).items:
        warn(text)
