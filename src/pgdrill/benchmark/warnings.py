"""Reasons to doubt a cell's numbers."""

import math
from collections.abc import Iterator

from pgdrill.benchmark.cross_checks import cross_checks
from pgdrill.benchmark.verdicts.load_checks import blocks_left_out, throughput_doubts, young_backends
from pgdrill.instruments.cpu.stack_checks import check_stacks
from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.instruments.result import Result
from pgdrill.profiles.profile import Profile
from pgdrill.runs.schema import CpuProfile, Notice

_LOW_COVERAGE = 0.9
_ENOUGH_CPU_SECONDS = 0.2  # with less, there may be no sample at all
_CONNECTING = {"InitPostgres", "InitProcess", "fork_process", "proc_exit", "do_exit_[k]"}
_MUCH_CONNECTING = 0.15

ASIDES = ("tracing-slowdown", "young-backends", "blocks-left-out")
"""Warnings that do not make a cell's main numbers doubtful."""


def self_checks(result: Result, evidence: Evidence, profile: Profile | None) -> list[Notice]:
    """What the collectors noticed, and then what shows only in the sums. Each is said once."""
    recorded = [
        *(notice for block in evidence.blocks.values() for notice in block.warnings),
        *(notice for capture in evidence.captures for notice in capture.warnings),
    ]
    derived = [
        *_coverage(result, evidence),
        *throughput_doubts(evidence),
        *_order(result),
        *_estimated(evidence),
        *blocks_left_out(evidence),
        *young_backends(evidence),
        *_slowdown(result),
    ]
    if profile:
        derived += [*check_stacks(profile), *_connecting(profile, evidence)]
    return list(dict.fromkeys([*recorded, *derived, *cross_checks(result, evidence)]))


def _connecting(profile: Profile, evidence: Evidence) -> Iterator[Notice]:
    share = sum(weight for stack, weight in profile.stacks.items() if not _CONNECTING.isdisjoint(stack)) / profile.total
    if share >= _MUCH_CONNECTING and evidence.run.manifest.kind == "collect":
        yield Notice(
            "short-profile",
            f"{share:.0%} of the profile is clients connecting and leaving, which dilutes every share. "
            "A longer --time makes that small.",
        )


def has_low_coverage(evidence: Evidence) -> bool:
    """Whether the profile lacks so much of the server's CPU time that its shares cannot be trusted."""
    profiles = [reading for reading, _ in evidence.readings(CpuProfile)]
    coverage = quotient((profile.sampled_seconds, profile.cpu_seconds) for profile in profiles)
    chance = 2 / math.sqrt(sum(profile.samples for profile in profiles) or 1)  # two standard deviations of a count
    enough = sum(profile.cpu_seconds or 0 for profile in profiles) >= _ENOUGH_CPU_SECONDS
    return coverage is not None and coverage * (1 + chance) < _LOW_COVERAGE and enough


def _coverage(result: Result, evidence: Evidence) -> Iterator[Notice]:
    if result.profile.coverage is not None and has_low_coverage(evidence):
        yield Notice(
            "low-coverage",
            f"The profile covers only {result.profile.coverage:.0%} of the server's CPU time, so no CPU time is split "
            "by its shares. Run `pgdrill doctor` to see what this host allows.",
        )


def _order(result: Result) -> Iterator[Notice]:
    delivery = result.delivery
    if delivery.out_of_order:
        yield Notice(
            "out-of-order",
            f"{delivery.out_of_order:,} of {delivery.received:,} notifications arrived after one whose transaction "
            "has a later commit timestamp.",
        )


def _estimated(evidence: Evidence) -> Iterator[Notice]:
    if any(load.estimated and load.notifications for load in [*evidence.slices, *evidence.traced]):
        yield Notice(
            "estimated-notifications", "The number of notifications is an estimate, and so is every cost per NOTIFY."
        )


def _slowdown(result: Result) -> Iterator[Notice]:
    if slowed := [name for name, cost in result.passes.items() if cost.distorts and cost.slowdown > (cost.noise or 0)]:
        yield Notice(
            "tracing-slowdown",
            f"The load ran slower than untraced in: {', '.join(slowed)}. Counts that depend on timing may differ. "
            "The table of the captures' quality says by how much it slowed.",
        )
