"""Hand a run folder to the half that it belongs to."""

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.summary import BenchmarkSummary, summarize_benchmark
from pgdrill.instruments.evidence import Evidence
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.summary import LiveSummary, summarize_live
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Cell

Summary = BenchmarkSummary | LiveSummary


def summarize(run: Run) -> Summary:
    """An attach that measured nothing has only its warnings, like a benchmark that measured nothing."""
    return summarize_live(run) if run.manifest.kind == "attach" and run.cells() else summarize_benchmark(run)


def evidence_of(run: Run, cell: Cell) -> Evidence:
    return LiveEvidence.of(run, cell) if run.manifest.kind == "attach" else BenchmarkEvidence.of(run, cell)
