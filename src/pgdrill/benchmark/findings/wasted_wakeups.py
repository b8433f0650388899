"""Listeners are woken for other channels, or for what they have delivered already."""

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.instruments.bill.findings import wasted_wakeups
from pgdrill.instruments.result import Finding

RANK = 50


def find(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Finding | None:
    return wasted_wakeups(result, evidence.build.major)
