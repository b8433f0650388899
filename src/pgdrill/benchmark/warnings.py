"""Reasons to doubt a cell's numbers."""

from collections.abc import Iterator

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.benchmark.verdicts.load_checks import blocks_left_out, throughput_doubts, young_backends
from pgdrill.instruments.cpu.profiles import stored_profiles
from pgdrill.instruments.summary import derived_warnings, estimate_warnings, recorded_warnings
from pgdrill.instruments.waits.summary import WAITS, commit_lock_readings
from pgdrill.runs.schema import Notice

_CONNECTING = {"InitPostgres", "InitProcess", "fork_process", "proc_exit", "do_exit_[k]"}
_MUCH_CONNECTING = 0.15


_MAX_WAITERS_GAP, _MIN_WAITERS = 0.3, 2


def benchmark_warnings(result: BenchmarkResult, evidence: BenchmarkEvidence) -> list[Notice]:
    """Return what was noticed during the run, and then what shows only in the sums. Each is said once."""
    warnings = [
        *(notice for block in evidence.blocks.values() for notice in block.warnings),
        *recorded_warnings(evidence),
        *throughput_doubts(evidence),
        *_order(result),
        *estimate_warnings(evidence),
        *blocks_left_out(evidence),
        *young_backends(evidence),
        *_slowdown(result),
        *_connecting(evidence),
        *derived_warnings(result, evidence),
        *_lock_waiters(result, evidence),
    ]
    return list(dict.fromkeys(warnings))


def _connecting(evidence: BenchmarkEvidence) -> Iterator[Notice]:
    profile, _ = stored_profiles(evidence)
    if not profile:
        return
    share = sum(weight for stack, weight in profile.stacks.items() if not _CONNECTING.isdisjoint(stack)) / profile.total
    if share >= _MUCH_CONNECTING:
        yield Notice(
            "short-profile",
            f"{share:.0%} of the profile is clients connecting and leaving, which dilutes every share. "
            "A longer --time makes that small.",
        )


def _order(result: BenchmarkResult) -> Iterator[Notice]:
    delivery = result.delivery
    if delivery.out_of_order:
        yield Notice(
            "out-of-order",
            f"{delivery.out_of_order:,} of {delivery.received:,} notifications arrived after one whose transaction "
            "has a later commit timestamp.",
        )


def _slowdown(result: BenchmarkResult) -> Iterator[Notice]:
    if slowed := [name for name, cost in result.passes.items() if cost.distorts and cost.slowdown > (cost.noise or 0)]:
        yield Notice(
            "tracing-slowdown",
            f"The load ran slower than untraced in: {', '.join(slowed)}. Counts that depend on timing may differ. "
            "The table of the captures' quality says by how much it slowed.",
        )


def _lock_waiters(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Iterator[Notice]:
    """By Little's law, the time waited in each second is the number of sessions that wait."""
    wait, sampled = result.part(WAITS).lock_wait, result.part(WAITS).lock_waiters
    if not wait or wait.mean_us is None or sampled is None:
        return
    _, readings = commit_lock_readings(evidence)
    timed = wait.mean_us * wait.count / 1e6 / sum(load.seconds for _, load in readings)
    larger = max(timed, sampled)
    if larger >= _MIN_WAITERS and abs(timed - sampled) > _MAX_WAITERS_GAP * larger:
        yield Notice(
            "passes-disagree",
            f"By the timed waits, {timed:.1f} sessions queued for the commit lock on average, and by pg_locks "
            f"{sampled:.1f}. A window that is short beside the waits does that: give a longer --time.",
        )
