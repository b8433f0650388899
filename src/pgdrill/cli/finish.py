"""What `collect` and `attach` do once they have measured."""

from pathlib import Path

from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.registry import open_run
from pgdrill.output.files import write_outputs
from pgdrill.output.summary import summary_text
from pgdrill.summaries import Summary, summarize
from pgdrill.system.progress import say
from pgdrill.tables import Format


def finish_run(path: Path, form: Format) -> Summary:
    run = open_run(path)
    summary = summarize(run)
    print(summary_text(run, summary, form, brief=isinstance(summary, BenchmarkSummary)), end="", flush=True)
    say("\nDrawing flame graphs and the report")
    write_outputs(run, summary)
    say(f"Open {path / 'report.html'}, or read {path / 'summary.txt'} and {path / 'flamegraphs'}/")
    return summary
