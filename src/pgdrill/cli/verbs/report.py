"""pgdrill report"""

import typer

from pgdrill.cli.options import RunArgument
from pgdrill.system.progress import warn
from pgdrill.system.text import printable

app = typer.Typer()


@app.command()
def report(folder: RunArgument) -> None:
    """Remake a run's report.html, flame graphs, charts and tables from its measurements."""
    from pgdrill.benchmark.summary import summarize
    from pgdrill.output.files import REPORT, write_outputs
    from pgdrill.runs.reader import open_run

    run = open_run(folder)
    summary = summarize(run)
    for notice in summary.warnings:
        warn(notice.text)
    write_outputs(run, summary)
    print(printable(str(folder / REPORT)))
