"""The profiles in a run folder."""

from collections import defaultdict
from dataclasses import replace
from typing import Literal

from pgdrill.errors import PgdrillError
from pgdrill.runs.names import cell_label
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Cell, CpuProfile, Load, Notice, OffCpuProfile, Role, Stacks
from pgdrill.stacks.folded import read_folded
from pgdrill.stacks.profile import NANOSECONDS, BadProfile, Divisor, Profile, Stack
from pgdrill.stacks.reading import whole_lines

Kind = Literal["cpu", "off-cpu"]
KINDS: tuple[Kind, ...] = ("cpu", "off-cpu")
TAGS = {"cpu": "cpu-profile", "off-cpu": "off-cpu-profile"}
PASS_NAMES = {"cpu": "profile", "off-cpu": "waits"}
_READINGS: dict[Kind, type[Stacks]] = {"cpu": CpuProfile, "off-cpu": OffCpuProfile}


def cell_profile(run: Run, cell: Cell, kind: Kind, role: Role | None = None) -> Profile | None:
    """A cell's captures as one profile, with names as they were recorded. None when nothing was recorded."""
    found = [(c.load, r) for c in run.captures(cell) for r in c.readings if isinstance(r, _READINGS[kind])]
    stacks: dict[Stack, float] = defaultdict(int)
    problems = []
    for _, reading in found:
        part = _read(run, reading)
        problems += part.problems
        for stack, weight in part.stacks.items():
            stacks[stack] += weight
    if not any(stacks.values()):
        return None
    loads = [load for load, _ in found if load]
    complete = len(loads) == len(found)
    profile = Profile(
        dict(stacks),
        NANOSECONDS,
        samples=sum(reading.samples for _, reading in found if isinstance(reading, CpuProfile)) or None,
        labelled=True,
        name=cell_label(cell),
        of_server=True,
        off_cpu=kind == "off-cpu",
        per=_divisor(loads) if complete else None,
        transactions=_transactions(loads) if complete else None,
        problems=problems,
    )
    return only_role(profile, role) if role else profile


def capture_warnings(run: Run, cell: Cell, kind: Kind) -> list[Notice]:
    """What the collectors doubted while they recorded a profile, such as lost samples."""
    captures = (one for one in run.captures(cell) if any(isinstance(r, _READINGS[kind]) for r in one.readings))
    return [notice for capture in captures for notice in capture.warnings]


def only_role(profile: Profile, role: Role) -> Profile | None:
    """One role's part, still divided by the whole load. None when that role has no samples."""
    stacks = {stack: weight for stack, weight in profile.stacks.items() if stack[0] == role}
    share = sum(stacks.values()) / profile.total
    if not share:
        return None
    samples = max(round(profile.samples * share), 1) if profile.samples else None
    return replace(profile, stacks=stacks, samples=samples, name=f"{profile.name}, role {role}")


def _read(run: Run, reading: Stacks) -> Profile:
    try:
        data = run.file(reading.path).read_bytes()
        profile = read_folded(whole_lines([data]))
    except BadProfile as error:
        raise PgdrillError(f"{reading.path} {error}") from None
    if data and not data.endswith(b"\n"):
        profile.problems.append("It is cut short, so its costs are too low.")
    elif isinstance(reading, CpuProfile) and profile.total < 0.99e9 * reading.sampled_seconds:
        profile.problems.append("It holds less time than was recorded, so it is cut short and its costs are too low.")
    profile.problems = [f"{reading.path}: {problem}" for problem in profile.problems]
    return profile


def _transactions(loads: list[Load]) -> int | None:
    counts = [load.transactions for load in loads if load.transactions is not None]
    return sum(counts) or None if len(counts) == len(loads) else None


def _divisor(loads: list[Load]) -> Divisor | None:
    counts = [load.notifications for load in loads if load.notifications is not None]
    if len(counts) == len(loads) and sum(counts) > 0:
        return Divisor(sum(counts), "NOTIFY (estimated)" if any(load.estimated for load in loads) else "NOTIFY")
    if transactions := _transactions(loads):
        return Divisor(transactions, "transaction")
    seconds = sum(load.seconds for load in loads)
    return Divisor(seconds, "second") if seconds else None
