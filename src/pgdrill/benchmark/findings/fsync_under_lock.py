"""The commit lock is held while the commit record goes to disk."""

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.findings import fsync_under_lock
from pgdrill.instruments.waits.summary import wait_samples

RANK = 40


def find(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Finding | None:
    return fsync_under_lock(wait_samples(evidence))
