"""Find the builds whose speed means nothing, because they do not deliver what was sent."""

from collections.abc import Iterator
from statistics import fmean

from msgspec.structs import replace

from pgdrill.benchmark.delivery import delivery_counts
from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.metrics.series import Series, paired, quotient_series
from pgdrill.runs.names import workload_label
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Notice

_FEWER = 0.95
_ALLOWANCE = 50  # Its interval is as wide as for this many comparisons, so chance accuses one build in 2,000.


def invalid_builds(run: Run) -> dict[str, str]:
    """Returns the reason for each, by its name. A fault in one scenario makes a build invalid in all of them."""
    reasons: dict[str, str] = {}
    for cell in run.cells():
        evidence = BenchmarkEvidence.of(run, cell)
        counts, where = delivery_counts(evidence), workload_label(cell.scenario, cell.params)
        if counts.lost or any(fewer_deliveries(evidence)):
            reasons.setdefault(cell.build, f"{cell.build} loses notifications on {where}")
        elif counts.duplicated:
            reasons.setdefault(cell.build, f"{cell.build} duplicates notifications on {where}")
    return reasons


def fewer_deliveries(evidence: BenchmarkEvidence) -> Iterator[Notice]:
    """Where transactions vary in what they send, a build can still be held against the baseline.

    It must deliver fewer for each transaction and fewer for each second, since a load may notify by the clock. Builds
    with different settings are not compared, because a setting may be what turns a trigger off.
    """
    baseline = evidence.run.manifest.builds[0].name
    varies = any(load.delivery and load.delivery.expected is None for load in evidence.slices)
    if evidence.cell.build == baseline or not varies:
        return
    base = BenchmarkEvidence.of(evidence.run, replace(evidence.cell, build=baseline))
    found = paired(_deliveries_a_transaction(base), _deliveries_a_transaction(evidence), _ALLOWANCE)
    if not found or base.build.settings != evidence.build.settings:
        return
    ratio, _ = found
    speedup = fmean(evidence.block_tps.values()) / fmean(base.block_tps.values())
    if ratio.high is not None and ratio.high * max(1, speedup) < _FEWER:
        yield Notice(
            "lost-notifications",
            f"For each transaction, listeners received {ratio.value:.0%} of what they did from {baseline}.",
        )


def _deliveries_a_transaction(evidence: BenchmarkEvidence) -> Series:
    """A block that delivered nothing counts as one delivery, so that the ratio has a logarithm."""
    sums = {}
    for number, block in evidence.blocks.items():
        counts = [
            (max(1, load.delivery.received), load.delivery.transactions)
            for load in block.slices
            if load.delivery and load.delivery.transactions
        ]
        if counts:
            sums[number] = (sum(received for received, _ in counts), sum(transactions for _, transactions in counts))
    return quotient_series(sums)
