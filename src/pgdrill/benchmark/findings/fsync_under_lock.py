"""The commit lock is held while the commit record goes to disk."""

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.findings import fsync_under_lock, sampled_flushes
from pgdrill.instruments.waits.summary import wait_samples

RANK = 40


def find(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Finding | None:
    flushes = sampled_flushes(wait_samples(evidence))
    return fsync_under_lock(flushes, is_cause=False) if flushes else None
