"""The commit lock's holder waits for a synchronous standby."""

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.findings import standby_under_lock, standby_wait
from pgdrill.instruments.waits.summary import wait_samples

RANK = 5


def find(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Finding | None:
    wait = standby_wait(wait_samples(evidence))
    return standby_under_lock(wait) if wait else None
