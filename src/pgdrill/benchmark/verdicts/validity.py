"""Reasons to distrust a build's throughput. A verdict carries the doubts, and an invalid build gets no verdict."""

from collections.abc import Iterator
from statistics import fmean

from pgdrill.benchmark.delivery import delivery_counts
from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.metrics.base import Series, paired, quotient_series
from pgdrill.instruments.evidence import quotient
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Notice

_MIN_DELIVERY_RATIO = 0.95  # to the baseline's deliveries
_DELIVERY_COMPARISONS = 50  # That ratio's interval allows for this many, so chance makes one build in 2,000 invalid.
_MAX_BACKLOG_SHARE = 0.05
_MAX_CLIENT_CORES = 0.9


def invalid_builds(run: Run) -> dict[str, str]:
    """Return why each invalid build is so, by its name. A fault in one scenario makes it invalid in all of them."""
    reasons: dict[str, str] = {}
    for evidence in BenchmarkEvidence.of_all_cells(run):
        build, counts = evidence.cell.build, delivery_counts(evidence)
        if counts.lost or _delivery_shortfall(evidence):
            reasons.setdefault(build, f"{build} loses notifications on {evidence.workload}")
        elif counts.duplicated:
            reasons.setdefault(build, f"{build} duplicates notifications on {evidence.workload}")
    return reasons


def throughput_doubts(evidence: BenchmarkEvidence) -> Iterator[Notice]:
    counts, loads = delivery_counts(evidence), evidence.loads
    if evidence.rests_on_busy_blocks:
        allowed = evidence.run.manifest.allow_busy
        result = "It was measured anyway, with --allow-busy" if allowed else "These figures are those of a busy host"
        yield Notice("busy-host", f"While it was timed, {evidence.busy_cause}. {result}.")
    if counts.lost:
        amount = f"At least {counts.lost:,}" if counts.expected is None else f"{counts.lost:,} of {counts.expected:,}"
        yield Notice("lost-notifications", f"{amount} notifications never arrived.")
    elif shortfall := _delivery_shortfall(evidence):
        yield Notice("lost-notifications", shortfall)
    if counts.duplicated:
        yield Notice("duplicated-notifications", f"{counts.duplicated:,} notifications too many arrived.")
    earliest = {notice.id: notice for load in reversed(loads) if load.delivery for notice in load.delivery.warnings}
    yield from (notice for notice in earliest.values() if not (notice.id == "nothing-received" and counts.received))
    if counts.backlog and counts.received and counts.backlog / counts.received >= _MAX_BACKLOG_SHARE:
        late = f"{counts.backlog / counts.received:.0%} of notifications had not arrived when the load ended"
        text = f"{late}, and took up to {counts.drain_seconds:.2f} s more. The tps leaves that work out."
        yield Notice("listener-backlog", text)
    busy = quotient((load.client_busy * load.seconds, load.seconds) for load in loads if load.client_busy is not None)
    if busy and busy >= _MAX_CLIENT_CORES:
        problem = f"A client used {busy:.0%} of a core, so it may set the pace and not the server."
        yield Notice("saturated-client", f"{problem} Give pgbench more threads with -j, or use fewer listeners.")
    if failed := sum(load.failed_transactions for load in loads):
        effect = "Their work is in the costs, and they are not in the tps."
        yield Notice("failed-transactions", f"pgbench counted {failed:,} failed transactions. {effect}")


def _delivery_shortfall(evidence: BenchmarkEvidence) -> str | None:
    """Where transactions vary in what they send, say so if a build delivers less than the baseline.

    It must deliver fewer for each transaction and fewer for each second, since a load may notify by the clock. Builds
    with different settings are not compared, because a setting may be what turns a trigger off.
    """
    if evidence.is_baseline or not any(load.delivery and load.delivery.expected is None for load in evidence.slices):
        return None
    base = evidence.baseline()
    compared = paired(_deliveries_per_transaction(base), _deliveries_per_transaction(evidence), _DELIVERY_COMPARISONS)
    if not compared or base.build.settings != evidence.build.settings:
        return None
    ratio, _ = compared
    speedup = fmean(evidence.block_tps.values()) / fmean(base.block_tps.values())
    if ratio.high is not None and ratio.high * max(1, speedup) < _MIN_DELIVERY_RATIO:
        return f"For each transaction, listeners received {ratio.value:.0%} of what they did from {base.cell.build}."
    return None


def _deliveries_per_transaction(evidence: BenchmarkEvidence) -> Series:
    """A slice that delivered nothing counts as one delivery, so that the ratio has a logarithm."""
    sums = {}
    for number, block in evidence.blocks.items():
        parts = [load.delivery for load in block.slices if load.delivery and load.delivery.transactions]
        sums[number] = (sum(max(1, part.received) for part in parts), sum(part.transactions or 0 for part in parts))
    return quotient_series(sums)
