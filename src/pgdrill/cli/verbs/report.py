from pgdrill.cli.options import RunArgument
from pgdrill.system.progress import warn
from pgdrill.system.text import printable


def report(folder: RunArgument) -> None:
    """Remake a run's report.html, flame graphs, charts and tables from its measurements."""
    from pgdrill.instruments.registry import open_run
    from pgdrill.output.files import REPORT, write_outputs
    from pgdrill.summaries import summarize

    run = open_run(folder)
    summary = summarize(run)
    for notice in summary.warnings:
        warn(notice.text)
    write_outputs(run, summary)
    print(printable(str(folder / REPORT)))
