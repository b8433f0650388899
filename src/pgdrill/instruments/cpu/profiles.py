"""The profiles in a run folder."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import msgspec

from pgdrill.errors import PgdrillError
from pgdrill.instruments.cpu.readings import CpuProfile, OffCpuProfile, Stacks
from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.profiles.profile import NANOSECONDS, BadProfile, Divisor, Part, Profile, Stack
from pgdrill.profiles.readers.folded import read_folded
from pgdrill.profiles.readers.text_input import whole_lines
from pgdrill.runs.loads import total_transactions
from pgdrill.runs.names import cell_label
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, Load, Notice, Role

Kind = Literal["cpu", "off-cpu"]
KINDS: tuple[Kind, ...] = ("cpu", "off-cpu")
TAGS = {"cpu": "cpu-profile", "off-cpu": "off-cpu-profile"}
PASS_NAMES = {"cpu": "profile", "off-cpu": "waits"}
_READINGS: dict[Kind, type[Stacks]] = {"cpu": CpuProfile, "off-cpu": OffCpuProfile}
_OFF_CPU_NOTE = "These waits were timed under tracing, which lengthens them."


class DamagedProfile(PgdrillError):
    pass


def cell_profile(evidence: Evidence, kind: Kind, role: Role | None = None, *, lines: bool = False) -> Profile | None:
    """A cell's captures as one profile, with names as they were recorded. None when nothing was recorded.

    The divisors of a CPU profile are scaled, so that its total is the untraced CPU time that the bill gives.
    """
    run, cell = evidence.run, evidence.cell
    readings = [(c, r) for c in evidence.captures for r in c.readings if isinstance(r, _READINGS[kind])]
    if lines and not any(isinstance(r, CpuProfile) and r.lines for _, r in readings):
        return None
    found = [(c, r, _read(run, r, lines)) for c, r in readings]
    stacks: dict[Stack, float] = defaultdict(int)
    for _, _, part in found:
        for stack, weight in part.stacks.items():
            stacks[stack] += weight
    if not any(stacks.values()):
        return None
    loads = [capture.load for capture, _, _ in found if capture.load]
    complete = len(loads) == len(found)
    profile = Profile(
        dict(stacks),
        NANOSECONDS,
        samples=sum(reading.samples for _, reading, _ in found if isinstance(reading, CpuProfile)) or None,
        labelled=True,
        name=cell_label(cell),
        single_program=True,
        off_cpu=kind == "off-cpu",
        per=_divisor(evidence, loads) if complete else None,
        transactions=total_transactions(loads) if complete else None,
        source=_excerpts(run, cell) if lines else {},
    )
    if kind == "off-cpu":
        profile.notes = [_OFF_CPU_NOTE]
    elif profile.per and profile.per.label != "second" and (swelling := over_untraced(evidence)):
        profile.per = profile.per._replace(amount=profile.per.amount * swelling)
        profile.transactions = profile.transactions and profile.transactions * swelling
        profile.run = str(run.path.resolve())
        profile.blocks = _blocks(found, profile.transactions)
    return only_role(profile, role) if role else profile


@functools.lru_cache(maxsize=1)  # Several steps of a cell's summary ask for them, and reading is slow.
def stored_profiles(evidence: Evidence) -> tuple[Profile | None, dict[Kind, str]]:
    """Return the CPU profile if it can be read, and the damage of each kind of profile that cannot."""
    profiles, damage = {}, {}
    for kind in KINDS:
        try:
            profiles[kind] = cell_profile(evidence, kind)
        except DamagedProfile as error:
            damage[kind] = str(error).rstrip(".")
    return profiles.get("cpu"), damage


def over_untraced(evidence: Evidence) -> float | None:
    """Return the sampled CPU time of a NOTIFY, divided by the untraced one."""
    sampled = evidence.per_unit(CpuProfile, lambda reading: reading.sampled_seconds * 1e6)
    untraced = evidence.untraced_cpu_us
    return sampled / untraced if sampled and untraced else None


def _blocks(found: Sequence[tuple[Capture, Stacks, Profile]], transactions: float | None) -> dict[int, Part]:
    """Each is scaled to the untraced turns of its own block."""
    blocks = {}
    for capture, reading, part in found:
        untraced = capture.overhead.untraced if capture.overhead else None
        each = untraced and quotient([(untraced.cpu_seconds, untraced.transactions)])
        sampled = reading.sampled_seconds if isinstance(reading, CpuProfile) else 0
        if capture.block is not None and transactions and each and sampled:
            blocks[capture.block] = Part(part.stacks, transactions * each / sampled)
    return blocks


def capture_warnings(evidence: Evidence, kind: Kind) -> list[Notice]:
    """What the collectors doubted while they recorded a profile, such as lost samples."""
    captures = (one for one in evidence.captures if any(isinstance(r, _READINGS[kind]) for r in one.readings))
    return [notice for capture in captures for notice in capture.warnings]


def only_role(profile: Profile, role: Role) -> Profile | None:
    """One role's part, still divided by the whole load. None when that role has no samples."""
    stacks = {stack: weight for stack, weight in profile.stacks.items() if stack[0] == role}
    share = sum(stacks.values()) / profile.total
    if not share:
        return None
    samples = max(round(profile.samples * share), 1) if profile.samples else None
    blocks = {
        number: part._replace(stacks={stack: weight for stack, weight in part.stacks.items() if stack[0] == role})
        for number, part in profile.blocks.items()
    }
    return replace(profile, stacks=stacks, samples=samples, blocks=blocks, name=f"{profile.name}, role {role}")


def _excerpts(run: Run, cell: Cell) -> dict[str, dict[int, str]]:
    path = run.build(cell).excerpts
    try:
        return msgspec.json.decode(run.file(path).read_bytes(), type=dict[str, dict[int, str]]) if path else {}
    except (OSError, msgspec.DecodeError) as error:
        raise PgdrillError(f"{path} is missing or damaged: {error}") from None


def _read(run: Run, reading: Stacks, lines: bool) -> Profile:
    """A part of a profile is not a smaller profile: its lines are in the order of their names."""
    path = reading.lines if lines and isinstance(reading, CpuProfile) and reading.lines else reading.path
    try:
        data = run.file(path).read_bytes()
        profile = read_folded(whole_lines([data]))
    except (BadProfile, OSError) as error:
        raise DamagedProfile(f"{path} {error if isinstance(error, BadProfile) else 'cannot be read'}") from None
    recorded = reading.sampled_seconds if isinstance(reading, CpuProfile) else getattr(reading, "asleep_seconds", None)
    if profile.problems:
        raise DamagedProfile(f"{path} is damaged: {profile.problems[0]}")
    if (data and not data.endswith(b"\n")) or (
        recorded is not None and abs(profile.total / 1e9 - recorded) > recorded / 100
    ):
        raise DamagedProfile(f"{path} is cut short or damaged: it does not hold the time that was recorded")
    return profile


def _divisor(evidence: Evidence, loads: list[Load]) -> Divisor | None:
    seconds = sum(load.seconds for load in loads)
    return evidence.work_done(loads) or (Divisor(seconds, "second") if seconds else None)
