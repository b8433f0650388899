"""Reasons to doubt a cell's numbers."""

import math
from collections.abc import Iterator

from pgdrill.analysis.evidence import Evidence, quotient
from pgdrill.analysis.results import Result
from pgdrill.analysis.stack_checks import check_stacks
from pgdrill.runs.schema import CpuProfile, Notice, Signals
from pgdrill.stacks.profile import Profile

_LOW_COVERAGE = 0.9
_ENOUGH_CPU_SECONDS = 0.2  # with less, there may be no sample at all
_BACKLOG = 0.05
_BUSY_CLIENT = 0.9
_SLOWDOWN = 0.1
_CONNECTING = {"InitPostgres", "InitProcess", "fork_process", "proc_exit", "do_exit_[k]"}
_MUCH_CONNECTING = 0.15
_FAULTS_EACH, _FAULTS_A_SECOND = 0.25, 1000
_LONG_SLICE_SECONDS = 20

ASIDES = ("tracing-slowdown", "young-backends")
"""Warnings that nearly every run has somewhere, and that do not make a cell's numbers doubtful."""


def self_checks(result: Result, evidence: Evidence, profile: Profile | None) -> list[Notice]:
    """What the collectors noticed, and then what shows only in the sums. Each is said once."""
    recorded = [
        *(notice for block in evidence.blocks.values() for notice in block.warnings),
        *(notice for capture in evidence.captures for notice in capture.warnings),
    ]
    derived = [
        *_coverage(result, evidence),
        *_silent(evidence),
        *_delivery(result),
        *_load(evidence),
        *_young_backends(evidence),
        *_slowdown(result),
    ]
    if profile:
        derived += [*check_stacks(profile), *_connecting(profile, evidence)]
    return list(dict.fromkeys([*recorded, *derived]))


def _connecting(profile: Profile, evidence: Evidence) -> Iterator[Notice]:
    share = sum(weight for stack, weight in profile.stacks.items() if not _CONNECTING.isdisjoint(stack)) / profile.total
    if share >= _MUCH_CONNECTING and evidence.run.manifest.kind == "collect":
        yield Notice(
            "short-profile",
            f"{share:.0%} of the profile is clients connecting and leaving, which dilutes every share and swells the "
            "total. A longer --time makes that small.",
        )


def _coverage(result: Result, evidence: Evidence) -> Iterator[Notice]:
    cpu_seconds = sum(reading.cpu_seconds or 0 for reading, _ in evidence.readings(CpuProfile))
    coverage = result.profile.coverage
    chance = 2 / math.sqrt(result.profile.samples or 1)  # two standard deviations of a count
    if coverage is not None and coverage * (1 + chance) < _LOW_COVERAGE and cpu_seconds >= _ENOUGH_CPU_SECONDS:
        yield Notice(
            "low-coverage",
            f"The profile covers only {coverage:.0%} of the server's CPU time, so its costs are too low and its "
            "shares may be skewed. Run `pgdrill doctor` to see what this host allows.",
        )


def _silent(evidence: Evidence) -> Iterator[Notice]:
    for signals, load in evidence.readings(Signals):
        heard = load.delivery.received if load.delivery else load.notifications and load.listeners
        if heard and not signals.kills:
            yield Notice(
                "lost-events",
                "Notifications had listeners, yet no signal was counted. Unless this build need not signal them, "
                "the probe saw nothing and its zeros are wrong.",
            )


def _delivery(result: Result) -> Iterator[Notice]:
    delivery = result.delivery
    varies = "unless the scenario's transactions vary in what they send"
    if delivery.lost:
        yield Notice("lost-notifications", f"{delivery.lost:,} notifications never arrived, {varies}.")
    if delivery.duplicated:
        yield Notice("duplicated-notifications", f"{delivery.duplicated:,} notifications too many arrived, {varies}.")
    if delivery.out_of_order:
        yield Notice(
            "out-of-order",
            f"{delivery.out_of_order:,} of {delivery.received:,} notifications arrived after one whose transaction "
            "has a later commit timestamp.",
        )
    if delivery.backlog and delivery.received and delivery.backlog / delivery.received >= _BACKLOG:
        yield Notice(
            "listener-backlog",
            f"{delivery.backlog / delivery.received:.0%} of notifications had not arrived when the load ended, and "
            f"took up to {delivery.drain_seconds:.2f} s more. The tps leaves that work out.",
        )


def _load(evidence: Evidence) -> Iterator[Notice]:
    loads = evidence.loads
    busy = quotient((load.client_busy * load.seconds, load.seconds) for load in loads if load.client_busy is not None)
    if busy and busy >= _BUSY_CLIENT:
        yield Notice(
            "saturated-client",
            f"A client used {busy:.0%} of a core, so it may set the pace and not the server. Give pgbench more "
            "threads with -j, or use fewer listeners.",
        )
    if failed := sum(load.failed_transactions for load in loads):
        yield Notice(
            "failed-transactions",
            f"pgbench counted {failed:,} failed transactions. Their work is in the costs, and they are not in the tps.",
        )
    if any(load.estimated and load.notifications for load in [*evidence.slices, *evidence.traced]):
        yield Notice(
            "estimated-notifications", "The number of notifications is an estimate, and so is every cost per NOTIFY."
        )


def _young_backends(evidence: Evidence) -> Iterator[Notice]:
    """Each slice has new backends, which map shared memory a page at a time: the WAL buffers, above all."""
    pairs = [
        (load, load.page_faults - block.connect_only.page_faults)
        for block in evidence.blocks.values()
        if block.connect_only and block.connect_only.page_faults is not None
        for load in block.slices
        if load.page_faults is not None and load.seconds < _LONG_SLICE_SECONDS
    ]
    each = quotient((faults, load.transactions) for load, faults in pairs) or 0
    a_second = quotient((faults, load.seconds) for load, faults in pairs) or 0
    if each >= _FAULTS_EACH and a_second >= _FAULTS_A_SECOND:
        yield Notice(
            "young-backends",
            "Backends took page faults throughout each slice, as new ones do until they have touched all of the WAL "
            "buffers. Faults are dear on a VM, so a long run may show a higher tps and less CPU time. "
            "To quote those, measure with --slice 30 --time 180.",
        )


def _slowdown(result: Result) -> Iterator[Notice]:
    if slowed := [name for name, cost in result.passes.items() if cost.slowdown > max(_SLOWDOWN, cost.noise or 0)]:
        yield Notice(
            "tracing-slowdown",
            f"The load ran slower than untraced in: {', '.join(slowed)}. Counts that depend on timing may differ. "
            "The table of the captures' quality says by how much it slowed.",
        )
