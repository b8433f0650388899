"""From the run folder of a benchmark to its results and verdicts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from pgdrill.benchmark import findings
from pgdrill.benchmark.delivery import delivery
from pgdrill.benchmark.evidence import BenchmarkEvidence, tps
from pgdrill.benchmark.intervals import estimate, paired_ratio, prediction_margin
from pgdrill.benchmark.limits import find_limit
from pgdrill.benchmark.rehearsal import RehearsalResult, rehearsal_result
from pgdrill.benchmark.results import BenchmarkResult, Comparison
from pgdrill.benchmark.studies.latency import ping_pong_studies
from pgdrill.benchmark.studies.scaling import Scaling, fit_study
from pgdrill.benchmark.studies.sweeps import Sweep, find_sweeps
from pgdrill.benchmark.transaction_latency import transaction_latency
from pgdrill.benchmark.verdicts.comparisons import compare_builds
from pgdrill.benchmark.warnings import benchmark_warnings
from pgdrill.instruments.cpu.cell_profiles import CellProfile, cell_profiles
from pgdrill.instruments.cpu.profiles import stored_profiles
from pgdrill.instruments.cpu.summary import has_low_coverage
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.findings import add_findings
from pgdrill.instruments.functions.readings import FUNCTIONS_PASS
from pgdrill.instruments.locks.readings import LWLockWaits
from pgdrill.instruments.registry import PASSES, TRACED_PASSES
from pgdrill.instruments.result import PassCost
from pgdrill.instruments.summary import add_figures, derived_gaps, recorded_gaps, window_times
from pgdrill.instruments.waits.readings import HolderTime
from pgdrill.instruments.waits.summary import times_the_lock_alone
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import ROLES, Capture, Load, Notice, Role

NOT_ASKED_FOR = "it was not asked for: add it to --passes"


@dataclass(frozen=True)
class BenchmarkSummary:
    results: list[BenchmarkResult]
    comparisons: list[Comparison]
    warnings: list[Notice] = field(default_factory=list)  # about the run as a whole
    sweeps: list[Sweep] = field(default_factory=list)
    scaling: list[Scaling] = field(default_factory=list)  # lines fitted to ping-pong latency
    hosts: list[str] = field(default_factory=list)  # with `--hosts`, the values of the parameter `host`
    profiles: list[CellProfile] = field(default_factory=list)
    rehearsal: RehearsalResult | None = None


def summarize_benchmark(run: Run) -> BenchmarkSummary:
    cells = BenchmarkEvidence.of_all_cells(run)
    results, comparisons = list(map(_result, cells)), compare_builds(run)
    rehearsal = run.manifest.rehearsal
    return BenchmarkSummary(
        results=results,
        comparisons=comparisons,
        warnings=run.warnings,
        sweeps=[] if rehearsal else find_sweeps(run, results, comparisons),
        scaling=[fit_study(study) for study in ping_pong_studies(run)],
        hosts=list(dict.fromkeys(part.name for part in run.manifest.parts)),
        profiles=cell_profiles(cells),
        rehearsal=rehearsal_result(run, rehearsal, comparisons) if rehearsal else None,
    )


def _result(evidence: BenchmarkEvidence) -> BenchmarkResult:
    block_tps = list(evidence.block_tps.values())
    result = BenchmarkResult(
        scenario=evidence.cell.scenario,
        build=evidence.cell.build,
        params=evidence.cell.params,
        tps=estimate(block_tps),
        block_tps=block_tps,
        latency_ms=_latency_ms(evidence.slices),
        transaction_latency=transaction_latency(evidence),
        notifications_per_second=quotient((load.notifications, load.seconds) for load in evidence.loads),
        notifications_per_transaction=quotient((load.notifications, load.transactions) for load in evidence.loads),
        delivery=delivery(evidence),
        passes=_pass_costs(evidence),
        conditions=evidence.conditions,
        windows=window_times(evidence, evidence.blocks.values()),
    )
    add_figures(result, evidence, evidence.untraced_cpu_us, _cpu_shares(evidence))
    result.not_measured = recorded_gaps(evidence) | dict(_missing_passes(evidence)) | derived_gaps(result, evidence)
    result.not_measured.update(_delivery_gaps(result, evidence))
    result.warnings = list(dict.fromkeys(benchmark_warnings(result, evidence)))
    result.limit = find_limit(result, evidence)
    add_findings(findings, result, evidence)
    return result


def _latency_ms(loads: list[Load]) -> float | None:
    timed = [(load.latency_ms, load.transactions) for load in loads if load.latency_ms and load.transactions]
    return quotient((mean * count, count) for mean, count in timed)


def _pass_costs(evidence: BenchmarkEvidence) -> dict[str, PassCost]:
    """Return what each traced pass cost the load. Windows whose cost is unlike their pass's are listed apart."""
    apart = (LWLockWaits.tag(), HolderTime.tag())
    by_pass: dict[str, list[Capture]] = {name: [] for name in (*TRACED_PASSES, "commit-lock", *apart, FUNCTIONS_PASS)}
    for capture in evidence.main_captures:
        name = next((reading.tag() for reading in capture.readings if reading.tag() in apart), capture.pass_name)
        by_pass.get("commit-lock" if times_the_lock_alone(capture) else name, []).append(capture)
    costs = {name: _pass_cost(captures, list(evidence.block_tps.values())) for name, captures in by_pass.items()}
    return {name: cost for name, cost in costs.items() if cost}


def _pass_cost(captures: list[Capture], block_tps: list[float]) -> PassCost | None:
    """Compare with the same server's untraced turns. Restarted slices have none, and use the timing pass instead."""
    overheads = [capture.overhead for capture in captures if capture.overhead]
    loads = [overhead.traced for overhead in overheads] or [capture.load for capture in captures if capture.load]
    if not (traced_tps := tps(loads)):
        return None
    noise = prediction_margin(block_tps)
    rates = [(tps([overhead.untraced]), tps([overhead.traced])) for overhead in overheads]
    if pairs := [(untraced, traced) for untraced, traced in rates if untraced and traced]:
        ratio, _, high = paired_ratio(pairs)
        if high and len(pairs) > 2:
            noise = high - ratio
    elif untraced_tps := estimate(block_tps).mean:
        ratio = traced_tps / untraced_tps
    else:
        return None
    return PassCost(tps=traced_tps, slowdown=1 - ratio, noise=noise, latency_ms=_latency_ms(loads))


def _cpu_shares(evidence: BenchmarkEvidence) -> dict[Role, float] | None:
    """Return each role's share of the CPU profile, if there is one that can be trusted."""
    profile, _ = stored_profiles(evidence)
    if not profile or has_low_coverage(evidence):
        return None
    weights: defaultdict[str, float] = defaultdict(float)
    for stack, weight in profile.stacks.items():
        weights[stack[0]] += weight
    return {role: weights[role] / profile.total for role in ROLES}


def _missing_passes(evidence: BenchmarkEvidence) -> Iterator[tuple[str, str]]:
    manifest = evidence.run.manifest
    taken = {capture.pass_name for capture in evidence.captures} | ({"timing"} if evidence.blocks else set())
    for name in PASSES:
        if name not in manifest.passes:
            yield f"{name} pass", NOT_ASKED_FOR
        elif name not in taken:
            is_whole = manifest.complete and not evidence.run.damage
            yield f"{name} pass", "the scenario leaves this point untraced" if is_whole else "the run is incomplete"


def _delivery_gaps(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Iterator[tuple[str, str]]:
    if result.delivery.received is not None and result.delivery.expected is None:
        yield "expected deliveries", "the scenario's transactions vary in what they send, so only samples were checked"
    is_timed = evidence.blocks and result.delivery.received and not any(load.round_trips for load in evidence.slices)
    if is_timed and not result.delivery.latency:
        needs = "pgbench without -l, transactions that all send as many, and no loss; or else `listeners --check-order`"
        yield "delivery latency", f"receipts could not be matched with transactions. That takes {needs}"
