"""From a run folder to its results."""

from collections import defaultdict
from collections.abc import Iterator

from pgdrill.analysis.bill import bill
from pgdrill.analysis.comparisons import compare_builds
from pgdrill.analysis.delivery import delivery
from pgdrill.analysis.evidence import Evidence, quotient, tps
from pgdrill.analysis.findings import findings
from pgdrill.analysis.intervals import estimate, stray
from pgdrill.analysis.profiles import cell_profile
from pgdrill.analysis.results import Estimate, PassCost, ProfileResult, Result, Summary
from pgdrill.analysis.self_checks import self_checks
from pgdrill.analysis.waits import waits
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import PASSES, ROLES, CpuProfile, Notice, Role, SyscallCheck
from pgdrill.stacks.profile import Profile


def summarize(run: Run) -> Summary:
    return Summary(
        results=[_result(Evidence.of(run, cell)) for cell in run.cells()],
        comparisons=compare_builds(run),
        warnings=run_warnings(run),
    )


def run_warnings(run: Run) -> list[Notice]:
    manifest = run.manifest
    cause = manifest.failure or "it was killed, or is still running"
    unfinished = [] if manifest.complete else [Notice("incomplete-run", f"The run did not finish: {cause}.")]
    return [*unfinished, *run.damage, *manifest.warnings]


def _result(evidence: Evidence) -> Result:
    cell, loads = evidence.cell, evidence.loads
    profile = cell_profile(evidence.run, cell, "cpu")
    profiles = [reading for reading, _ in evidence.readings(CpuProfile)]
    block_tps = list(evidence.block_tps.values())
    live = evidence.run.manifest.kind == "attach"
    result = Result(
        scenario=cell.scenario,
        build=cell.build,
        params=cell.params,
        tps=Estimate(tps(loads)) if live else estimate(block_tps),
        block_tps=block_tps,
        latency_ms=quotient(
            (load.latency_ms * load.transactions, load.transactions)
            for load in evidence.slices
            if load.latency_ms and load.transactions
        ),
        notifications_per_second=quotient((load.notifications, load.seconds) for load in loads),
        notifications_per_transaction=quotient((load.notifications, load.transactions) for load in loads),
        bill=bill(evidence, _shares(profile)),
        delivery=delivery(evidence),
        syscount_ratio=quotient((check.bcc, check.pgdrill) for check, _ in evidence.readings(SyscallCheck)),
        waits=waits(evidence),
        passes=dict(_pass_costs(evidence, block_tps)),
    )
    if result.bill and result.bill.unit == "NOTIFY":
        result.per_notify, result.kill_by_cause = result.bill.total.costs, result.bill.total.kill_by_cause
    if profiles:
        result.profile = ProfileResult(
            coverage=quotient((one.sampled_seconds, one.cpu_seconds) for one in profiles),
            samples=sum(one.samples for one in profiles),
            lost_samples=sum(one.lost_samples for one in profiles),
        )
    result.not_measured = dict(_gaps(result, evidence))
    result.warnings = self_checks(result, evidence, profile)
    result.findings = findings(result, evidence)
    return result


def _shares(profile: Profile | None) -> dict[Role, float] | None:
    if not profile:
        return None
    weights: defaultdict[str, float] = defaultdict(float)
    for stack, weight in profile.stacks.items():
        weights[stack[0]] += weight
    return {role: weights[role] / profile.total for role in ROLES}


def _pass_costs(evidence: Evidence, block_tps: list[float]) -> Iterator[tuple[str, PassCost]]:
    untraced = estimate(block_tps).mean
    billed = [c for c in evidence.captures if not any(isinstance(reading, SyscallCheck) for reading in c.readings)]
    for name in PASSES:
        traced = tps([capture.load for capture in billed if capture.load and capture.pass_name == name])
        if traced and untraced:
            yield name, PassCost(tps=traced, slowdown=1 - traced / untraced, noise=stray(block_tps))


def _gaps(result: Result, evidence: Evidence) -> Iterator[tuple[str, str]]:
    """The reason for each number that is missing."""
    manifest = evidence.run.manifest
    have = {str(reading.__struct_config__.tag) for capture in evidence.captures for reading in capture.readings}
    for capture in evidence.captures:
        yield from ((tag, reason) for tag, reason in capture.not_measured.items() if tag not in have)
    taken = {capture.pass_name for capture in evidence.captures} | ({"timing"} if evidence.blocks else set())
    for name in PASSES if manifest.kind == "collect" else []:
        if name not in manifest.passes:
            yield f"{name} pass", "it was not asked for: add it to --passes"
        elif name not in taken:
            whole = manifest.complete and not evidence.run.damage
            yield f"{name} pass", "the scenario leaves this point untraced" if whole else "the run is incomplete"
    if result.notifications_per_second is None and evidence.loads:
        yield "costs per NOTIFY", "notifications could not be counted"
    elif result.notifications_per_second == 0:
        yield "costs per NOTIFY", "no notification was sent, so the bill is per transaction"
    if result.delivery.received is not None and result.delivery.expected is None:
        yield "expected deliveries", "the scenario's transactions vary in what they send"
