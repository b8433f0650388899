"""Each NOTIFY has many listeners to wake."""

from pgdrill.benchmark.delivery import deliveries_per_notify
from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.instruments.bill.findings import fan_out
from pgdrill.instruments.result import Finding

RANK = 60


def find(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Finding | None:
    return fan_out(result, deliveries_per_notify(evidence), evidence.build.major)
