"""What `collect` and `attach` do once they have measured."""

from pathlib import Path

from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.registry import open_run
from pgdrill.output.files import write_outputs
from pgdrill.output.summary import closing_text
from pgdrill.summaries import Summary, summarize
from pgdrill.system.progress import say
from pgdrill.tables import Format


def finish_run(path: Path, form: Format) -> Summary:
    run = open_run(path)
    summary = summarize(run)
    is_benchmark = isinstance(summary, BenchmarkSummary)
    if is_benchmark:
        say("Drawing flame graphs and the report\n")
    else:  # A DBA needs the answer at once, and its summary is longer than a screen anyway.
        print(closing_text(run, summary, form), end="", flush=True)
        say("\nDrawing flame graphs and the report")
    try:
        write_outputs(run, summary)
    finally:
        if is_benchmark:
            print(closing_text(run, summary, form), end="", flush=True)
    if not is_benchmark or form in (Format.CSV, Format.JSON):
        say(f"Open {path / 'report.html'}, or read {path / 'summary.txt'} and {path / 'flamegraphs'}/")
    return summary
