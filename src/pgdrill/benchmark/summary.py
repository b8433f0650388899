"""From a run folder to its results."""

from collections import defaultdict
from collections.abc import Iterator

from pgdrill.benchmark.evidence.cpu_time import cpu_us, unit_of
from pgdrill.benchmark.evidence.delivery import delivery
from pgdrill.benchmark.evidence.pass_costs import latency_ms, pass_costs
from pgdrill.benchmark.intervals import estimate
from pgdrill.benchmark.studies.ping_pong import ping_pong_studies
from pgdrill.benchmark.studies.scaling import fit_study
from pgdrill.benchmark.studies.sweeps import find_sweeps
from pgdrill.benchmark.verdicts.comparisons import compare_builds
from pgdrill.benchmark.warnings import has_low_coverage, self_checks
from pgdrill.errors import Unavailable
from pgdrill.instruments.bill.summary import bill
from pgdrill.instruments.cpu.cell_profiles import run_profiles
from pgdrill.instruments.cpu.profiles import KINDS, TAGS, DamagedProfile, Kind, cell_profile, over_untraced
from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.instruments.functions.summary import probed_functions
from pgdrill.instruments.host.busy import total_usage
from pgdrill.instruments.journey.summary import journey
from pgdrill.instruments.locks.summary import locks
from pgdrill.instruments.result import Estimate, HostShares, ProfileResult, Result, Summary, WindowTime
from pgdrill.instruments.waits.summary import waits
from pgdrill.live.answer import answer
from pgdrill.live.evidence import traffic
from pgdrill.live.findings import findings
from pgdrill.live.notify_cpu import notify_cpu_us
from pgdrill.profiles.profile import Profile
from pgdrill.runs.clock import iso
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import PASSES, ROLES, UNNAMED_LOCK, CpuProfile, Notice, Role, SyscallCheck


def summarize(run: Run) -> Summary:
    cells = [Evidence.of(run, cell) for cell in run.cells()]
    summary = Summary(
        results=list(map(_result, cells)),
        comparisons=compare_builds(run),
        warnings=run_warnings(run),
        scaling=[fit_study(study) for study in ping_pong_studies(run)],
        hosts=list(dict.fromkeys(part.name for part in run.manifest.parts)),
    )
    if cells and (live := cells[0].live):
        summary.live, summary.answer = live.view, answer(summary.results[0], live, summary.warnings)
    summary.sweeps, summary.profiles = find_sweeps(run, summary), run_profiles(run)
    return summary


def run_warnings(run: Run) -> list[Notice]:
    manifest = run.manifest
    cause = manifest.failure or "it was killed, or is still running"
    unfinished = [] if manifest.complete else [Notice("incomplete-run", f"The run did not finish: {cause}.")]
    return [*unfinished, *run.damage, *manifest.warnings]


def _result(evidence: Evidence) -> Result:
    cell, loads = evidence.cell, evidence.loads
    found, damaged = _profiles(evidence)
    profile = found.get("cpu")
    profiles = [reading for reading, _ in evidence.readings(CpuProfile) if "cpu" not in damaged]
    block_tps = list(evidence.block_tps.values())
    live, gaps = evidence.live, {}
    try:
        cpu, shares = _cpu(evidence, profile)
    except Unavailable as error:
        cpu, shares, gaps = None, None, {"CPU time per NOTIFY": str(error)}
    result = Result(
        scenario=cell.scenario,
        build=cell.build,
        params=cell.params,
        tps=Estimate(live.view.rates.commits_per_second) if live else estimate(block_tps),
        block_tps=block_tps,
        latency_ms=latency_ms(evidence.slices),
        notifications_per_second=quotient((load.notifications, load.seconds) for load in loads),
        notifications_per_transaction=quotient((load.notifications, load.transactions) for load in loads),
        bill=bill(evidence, cpu, shares),
        delivery=delivery(evidence),
        syscount_ratio=quotient((check.bcc, check.pgdrill) for check, _ in evidence.readings(SyscallCheck)),
        waits=waits(evidence),
        locks=locks(evidence),
        functions=probed_functions(evidence),
        journey=journey(evidence),
        passes=pass_costs(evidence),
        conditions=evidence.conditions,
        windows=_windows(evidence),
        host=_host_shares(evidence),
    )
    if live:
        result.notifications_per_transaction = live.view.rates.notifies_per_commit
        result.channels = traffic.channels(live.captures, live.sessions)
        result.listeners = traffic.listeners(live.captures, live.sessions)
    if result.bill and result.bill.unit == "NOTIFY":
        result.per_notify, result.kill_by_cause = result.bill.total.costs, result.bill.total.kill_by_cause
    if profiles:
        result.profile = ProfileResult(
            coverage=quotient((one.sampled_seconds, one.cpu_seconds) for one in profiles),
            samples=sum(one.samples for one in profiles),
            lost_samples=sum(one.lost_samples for one in profiles),
            over_untraced=over_untraced(evidence),
        )
    result.not_measured = dict(_gaps(result, evidence)) | (gaps if result.notifications_per_second else {})
    result.not_measured |= {TAGS[kind]: reason for kind, reason in damaged.items()}
    result.warnings = self_checks(result, evidence, profile)
    result.warnings += [
        Notice("damaged-profile", f"{why}. What derives from it is left out.") for why in damaged.values()
    ]
    result.findings = findings(result, evidence)
    return result


def _profiles(evidence: Evidence) -> tuple[dict[Kind, Profile | None], dict[Kind, str]]:
    """Those that can be read, and why the others cannot."""
    found, damaged = {}, {}
    for kind in KINDS:
        try:
            found[kind] = cell_profile(evidence.run, evidence.cell, kind)
        except DamagedProfile as error:
            damaged[kind] = str(error).rstrip(".")
    return found, damaged


def _cpu(evidence: Evidence, profile: Profile | None) -> tuple[float | None, dict[Role, float] | None]:
    """The bill's CPU time, and each role's share of it."""
    skewed = has_low_coverage(evidence)
    if not evidence.live:
        return cpu_us(evidence, unit_of(evidence)), None if skewed else _shares(profile)
    if skewed:
        raise Unavailable("the profile covers too little of the server's CPU time to tell NOTIFY's share of it")
    parts = notify_cpu_us(evidence, profile)
    return sum(parts.values()), {role: part / sum(parts.values()) for role, part in parts.items()}


def _shares(profile: Profile | None) -> dict[Role, float] | None:
    if not profile:
        return None
    weights: defaultdict[str, float] = defaultdict(float)
    for stack, weight in profile.stacks.items():
        weights[stack[0]] += weight
    return {role: weights[role] / profile.total for role in ROLES}


def _host_shares(evidence: Evidence) -> HostShares:
    usage = total_usage([block.usage for block in evidence.blocks.values() if block.usage])
    if not usage.capacity:
        return HostShares()
    return HostShares(
        cpu_busy=usage.busy / usage.capacity,
        other_programs=usage.other_programs / usage.capacity,
        steal=usage.steal / usage.capacity,
    )


def _windows(evidence: Evidence) -> list[WindowTime]:
    spans = [("timing", block.start, block.end) for block in evidence.blocks.values()]
    spans += [(capture.pass_name, capture.start, capture.end) for capture in evidence.captures]
    found = [WindowTime(name=name, start=iso(start), end=iso(end)) for name, start, end in spans if start and end]
    return sorted(found, key=lambda window: window.start)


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
    if result.locks and all(lock.name.startswith(UNNAMED_LOCK) for lock in result.locks):
        yield "LWLock names", "they could not be found in this server's program, so its locks go by their numbers"
    if not evidence.handoffs_seen:
        yield (
            "lock hand-offs",
            "notifiers woke each other without a call of ProcLockWakeup, which this server has probably inlined. "
            "Build it without link-time optimization",
        )
    if result.notifications_per_second is None and evidence.loads:
        yield "costs per NOTIFY", "notifications could not be counted"
    elif result.notifications_per_second == 0:
        yield "costs per NOTIFY", "no notification was sent, so the bill is per transaction"
    if result.delivery.received is not None and result.delivery.expected is None:
        yield "expected deliveries", "the scenario's transactions vary in what they send, so only samples were checked"
    timed = evidence.blocks and result.delivery.received and not any(load.round_trips for load in evidence.slices)
    if timed and not result.delivery.latency:
        yield (
            "delivery latency",
            "receipts could not be matched with transactions. That takes pgbench without -l, transactions that all "
            "send as many, and no loss; or else `listeners --check-order`",
        )
