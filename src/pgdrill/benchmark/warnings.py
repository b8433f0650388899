"""Reasons to doubt a cell's numbers."""

import math
import statistics
from collections.abc import Iterator

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.benchmark.verdicts.validity import throughput_doubts
from pgdrill.instruments.cpu.profiles import stored_profiles
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.summary import derived_warnings, estimate_warnings, recorded_warnings
from pgdrill.instruments.tables import shown_sessions
from pgdrill.instruments.waits.readings import HolderTime
from pgdrill.instruments.waits.summary import WAITS, commit_lock_readings, wait_samples
from pgdrill.runs.schema import Notice
from pgdrill.tables import number

_CONNECTING = {"InitPostgres", "InitProcess", "fork_process", "proc_exit", "do_exit_[k]"}
_MAX_CONNECTING_SHARE = 0.15
_MAX_WAITERS_GAP, _MIN_WAITERS = 0.3, 2
_MAX_FAULTS_PER_TRANSACTION, _MAX_FAULTS_PER_SECOND = 0.25, 4000  # Fewer cost under 2% of a core.
_LONG_SLICE_SECONDS = 20
_MAX_SLOWDOWN = 0.5  # Less is what the passes usually cost, and is stated beside the figures that it affects.


def benchmark_warnings(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Iterator[Notice]:
    """Yield what was noticed during the run, and then what shows only in the sums. A warning may come twice."""
    yield from (notice for block in evidence.blocks.values() for notice in block.warnings)
    yield from recorded_warnings(evidence)
    yield from throughput_doubts(evidence)
    if count := result.delivery.out_of_order:
        amount = f"{count:,} of {result.delivery.received:,} notifications"
        yield Notice("out-of-order", f"{amount} arrived after one whose transaction has a later commit timestamp.")
    yield from estimate_warnings(evidence)
    if evidence.busy_blocks and not evidence.rests_on_busy_blocks:
        amount = f"{len(evidence.busy_blocks)} of {len(evidence.busy_blocks) + len(evidence.blocks)} blocks"
        yield Notice("blocks-left-out", f"In {amount} {evidence.busy_cause}. They are left out.")
    if _has_young_backends(evidence):
        yield Notice(
            "young-backends",
            "Backends took page faults throughout, as new ones do until they have touched all the shared memory that "
            "they use. Faults are expensive on a VM, so a long run may show a higher tps and less CPU time. "
            "To quote those, measure with --slice 30 --time 180.",
        )
    # The profile of the lock's holder is corrected for what tracing costs.
    costs = {name: cost for name, cost in result.passes.items() if name != HolderTime.tag()}
    if slowed := [name for name, cost in costs.items() if cost.slowdown - (cost.noise or 0) > _MAX_SLOWDOWN]:
        problem = f"The load ran at under half of its untraced rate in: {', '.join(slowed)}."
        effect = "Times from there, and counts that depend on timing, may be far from the untraced server's."
        yield Notice("tracing-slowdown", f"{problem} {effect}")
    if (share := _connecting_share(evidence)) >= _MAX_CONNECTING_SHARE:
        problem = f"{share:.0%} of the profile is clients connecting and leaving, which dilutes every share."
        yield Notice("short-profile", f"{problem} A longer --time makes that small.")
    yield from derived_warnings(result, evidence)
    yield from _passes_disagree(result, evidence)


def _has_young_backends(evidence: BenchmarkEvidence) -> bool:
    """Tell whether backends were still mapping shared memory, a page at a time: the WAL buffers, above all."""
    load_faults = []
    for block in evidence.blocks.values():
        connecting = block.connect_only.page_faults if block.connect_only else None
        connecting = 0 if block.conditions.method == "steady" else connecting
        for load in block.slices:
            if connecting is not None and load.page_faults is not None and load.seconds < _LONG_SLICE_SECONDS:
                load_faults.append((load, load.page_faults - connecting))
    per_transaction = quotient((faults, load.transactions) for load, faults in load_faults) or 0
    per_second = quotient((faults, load.seconds) for load, faults in load_faults) or 0
    return per_transaction >= _MAX_FAULTS_PER_TRANSACTION and per_second >= _MAX_FAULTS_PER_SECOND


def _connecting_share(evidence: BenchmarkEvidence) -> float:
    profile, _ = stored_profiles(evidence)
    if not profile:
        return 0
    return sum(weight for stack, weight in profile.stacks.items() if not _CONNECTING.isdisjoint(stack)) / profile.total


def _passes_disagree(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Iterator[Notice]:
    """By Little's law, the time waited in each second is the number of sessions that wait."""
    wait, sampled = result.part(WAITS).lock_wait, result.part(WAITS).lock_waiters
    if not wait or wait.mean_us is None or sampled is None:
        return
    _, readings = commit_lock_readings(evidence)
    timed = wait.mean_us * wait.count / 1e6 / sum(load.seconds for _, load in readings)
    larger, counts = max(timed, sampled), [sample.lock_waiters for sample in wait_samples(evidence)]
    chance = 2 * statistics.stdev(counts) / math.sqrt(len(counts)) if len(counts) > 1 else 0
    if larger >= _MIN_WAITERS and abs(timed - sampled) > _MAX_WAITERS_GAP * larger + chance:
        by_times, by_samples = (number(shown_sessions(mean)) for mean in (timed, sampled))
        queued = f"{by_times} sessions queued for the commit lock on average, and by the samples {by_samples}"
        advice = "A window that is short beside the waits does that: give a longer --time."
        yield Notice("passes-disagree", f"By the timed waits, {queued}. {advice}")
