"""The profiles in a run folder."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import msgspec

from pgdrill.errors import PgdrillError
from pgdrill.instruments.cpu.readings import CpuProfile, OffCpuProfile, Stacks, UnderLockProfile
from pgdrill.instruments.cpu.under_lock import fit_to_untraced
from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.profiles.profile import NANOSECONDS, BadProfile, Divisor, Part, Profile, Stack, sum_by_stack
from pgdrill.profiles.readers.folded import read_folded
from pgdrill.profiles.readers.text_input import whole_lines
from pgdrill.runs.loads import total_transactions
from pgdrill.runs.names import cell_label
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, Notice, Role

Kind = Literal["cpu", "off-cpu", "under-lock"]
KINDS: tuple[Kind, ...] = ("cpu", "off-cpu", "under-lock")
PASS_NAMES = {"cpu": "profile", "off-cpu": "waits", "under-lock": "waits"}
_READINGS: dict[Kind, type[Stacks]] = {"cpu": CpuProfile, "off-cpu": OffCpuProfile, "under-lock": UnderLockProfile}
TAGS = {kind: reading.tag() for kind, reading in _READINGS.items()}


class DamagedProfile(PgdrillError):
    """A file of stacks is unreadable, or does not hold what was recorded."""


def cell_profile(evidence: Evidence, kind: Kind, role: Role | None = None, *, lines: bool = False) -> Profile | None:
    """Merge a cell's captures into one profile, with names as they were recorded. Return None if there is nothing.

    The divisors of a CPU profile are scaled, so that its total is the untraced CPU time that the bill gives.
    """
    run, cell = evidence.run, evidence.cell
    readings = [(capture, reading) for capture in evidence.captures for reading in capture.readings_of(_READINGS[kind])]
    if lines and not any(isinstance(reading, CpuProfile) and reading.lines for _, reading in readings):
        return None
    parts = [(capture, reading, _read_stacks(run, reading, lines)) for capture, reading in readings]
    stacks = sum_by_stack(item for _, _, part in parts for item in part.stacks.items())
    if not any(stacks.values()):
        return None
    loads = [capture.load for capture, _ in readings if capture.load]
    profile = Profile(
        stacks,
        NANOSECONDS,
        samples=sum(reading.samples for _, reading in readings if isinstance(reading, CpuProfile)) or None,
        labelled=True,
        name=cell_label(cell),
        single_program=True,
        off_cpu=kind == "off-cpu",
        under_lock=kind == "under-lock",
        source=_excerpts(run, cell) if lines else {},
    )
    if len(loads) == len(readings):
        seconds = sum(load.seconds for load in loads)
        profile.per = evidence.work_done(loads) or (Divisor(seconds, "second") if seconds else None)
        profile.transactions = total_transactions(loads)
    if kind == "off-cpu":
        profile.notes = ["These waits were timed under tracing, which lengthens them."]
    elif kind == "under-lock":
        locks = [reading for _, reading in readings if isinstance(reading, UnderLockProfile)]
        profile = fit_to_untraced(profile, locks, evidence)
    elif profile.per and profile.per.label != "second" and (scale := over_untraced(evidence)):
        profile.per = profile.per._replace(amount=profile.per.amount * scale)
        profile.transactions = profile.transactions * scale if profile.transactions else None
        profile.run = str(run.path.resolve())
        profile.blocks = _scaled_blocks(parts, profile.transactions) if profile.transactions else {}
    return _only_role(profile, role) if role else profile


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


def _scaled_blocks(parts: Sequence[tuple[Capture, Stacks, Profile]], transactions: float) -> dict[int, Part]:
    """Return each block's stacks, scaled to the untraced turns of that block."""
    blocks = {}
    for capture, reading, part in parts:
        if capture.block is not None and capture.overhead and isinstance(reading, CpuProfile):
            seconds_each = quotient([(capture.overhead.untraced.cpu_seconds, capture.overhead.untraced.transactions)])
            if seconds_each and reading.sampled_seconds:
                blocks[capture.block] = Part(part.stacks, transactions * seconds_each / reading.sampled_seconds)
    return blocks


def capture_warnings(evidence: Evidence, kind: Kind) -> list[Notice]:
    """Return the recorders' warnings from the windows of a profile, such as that samples were lost."""
    captures = (capture for capture in evidence.captures if capture.readings_of(_READINGS[kind]))
    return [notice for capture in captures for notice in capture.warnings]


def _only_role(profile: Profile, role: Role) -> Profile | None:
    """Return one role's part, still divided by the whole load, or None if that role has no samples."""

    def keep_role(stacks: Mapping[Stack, float]) -> dict[Stack, float]:
        return {stack: weight for stack, weight in stacks.items() if stack[0] == role}

    stacks = keep_role(profile.stacks)
    if not (share := sum(stacks.values()) / profile.total):
        return None
    samples = max(round(profile.samples * share), 1) if profile.samples else None
    blocks = {number: part._replace(stacks=keep_role(part.stacks)) for number, part in profile.blocks.items()}
    return replace(profile, stacks=stacks, samples=samples, blocks=blocks, name=f"{profile.name}, role {role}")


def _excerpts(run: Run, cell: Cell) -> dict[str, dict[int, str]]:
    path = run.build(cell).excerpts
    try:
        return msgspec.json.decode(run.file(path).read_bytes(), type=dict[str, dict[int, str]]) if path else {}
    except (OSError, msgspec.DecodeError) as error:
        raise PgdrillError(f"{path} is missing or damaged: {error}") from None


def _read_stacks(run: Run, reading: Stacks, lines: bool) -> Profile:
    """Refuse a file that is cut short. It is sorted by name, so what is left would be no fair sample of the whole."""
    path = reading.lines if lines and isinstance(reading, CpuProfile) and reading.lines else reading.path
    try:
        data = run.file(path).read_bytes()
        profile = read_folded(whole_lines([data]))
    except (BadProfile, OSError) as error:
        raise DamagedProfile(f"{path} {error if isinstance(error, BadProfile) else 'cannot be read'}") from None
    recorded = reading.total_seconds
    if profile.problems:
        raise DamagedProfile(f"{path} is damaged: {profile.problems[0]}")
    cut_in_a_line = bool(data) and not data.endswith(b"\n")
    if cut_in_a_line or (recorded is not None and abs(profile.total / 1e9 - recorded) > recorded / 100):
        raise DamagedProfile(f"{path} is cut short or damaged: it does not hold the time that was recorded")
    return profile
