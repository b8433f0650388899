"""Pick profiles out of a run folder by --scenario, --build, --param and --role."""

import shlex
from pathlib import Path
from typing import NamedTuple

from pgdrill.cli.profiles.choice import Choice
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.instruments.cpu.profiles import PASS_NAMES, TAGS, DamagedProfile, Kind, capture_warnings, cell_profile
from pgdrill.instruments.registry import open_run
from pgdrill.profiles.profile import Profile
from pgdrill.runs.names import workload_label
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import ROLES, Cell
from pgdrill.summaries import evidence_of
from pgdrill.system.progress import warn


class Chosen(NamedTuple):
    cell: Cell
    profile: Profile

    @property
    def workload(self) -> str:
        return workload_label(self.cell.scenario, self.cell.params)


def baseline_of(source: str) -> str:
    builds = open_run(Path(source)).manifest.builds
    if not builds:
        raise PgdrillError(f"{source} holds no measurement")
    return builds[0].name


def chosen_cells(run: Run, choice: Choice) -> list[Cell]:
    """There is at least one."""
    path = run.path
    for notice in run.damage:
        warn(notice.text)
    if malformed := [param for param in choice.params if "=" not in param]:
        raise UsageError(f"--param takes KEY=VALUE, not {malformed[0]}")
    cells = [cell for cell in run.cells() if _fits(cell, choice)]
    if not run.cells():
        raise PgdrillError(f"{path} holds no measurement")
    if not cells or not set(choice.builds) <= {cell.build for cell in cells}:
        raise UsageError(f"{path} has nothing that fits those options. It has:\n{_options(run.cells())}")
    return cells


def choose(path: Path, choice: Choice) -> list[Chosen]:
    """Every profile that fits, in the run's order. There is at least one."""
    if choice.lines and choice.off_cpu:
        raise UsageError("--lines is for CPU profiles, and not for --off-cpu")
    run = open_run(path)
    cells = chosen_cells(run, choice)
    role = next((role for role in ROLES if role == choice.role), None)
    kind: Kind = "off-cpu" if choice.off_cpu else "cpu"
    chosen, damage = [], []
    for cell in cells:
        try:
            if profile := cell_profile(evidence_of(run, cell), kind, role, lines=choice.lines):
                chosen.append(Chosen(cell, profile))
        except DamagedProfile as error:
            damage.append(error)
    if damage and not chosen:
        raise damage[0]
    for left_out in damage:
        warn(f"{left_out}. That profile is left out.")
    if not chosen and choice.lines and any(cell_profile(evidence_of(run, cell), kind, role) for cell in cells):
        raise PgdrillError(f"{path} has no source lines: they take a server with debug information, and a new run")
    if not chosen:
        raise PgdrillError(_why_none(run, cells, kind, role))
    for cell, profile in chosen:
        for notice in capture_warnings(evidence_of(run, cell), kind):
            warn(f"{profile.name}: {notice.text}")
    return chosen


def the_one(source: str, chosen: list[Chosen]) -> Chosen:
    if len(chosen) > 1:
        raise UsageError(f"{source} has several profiles. Choose one:\n{_options([cell for cell, _ in chosen])}")
    return chosen[0]


def _fits(cell: Cell, choice: Choice) -> bool:
    params = {f"{key}={value}" for key, value in cell.params.items()}
    return (
        choice.scenario in (None, cell.scenario)
        and (not choice.builds or cell.build in choice.builds)
        and params.issuperset(choice.params)
    )


def _options(cells: list[Cell]) -> str:
    def words(cell: Cell) -> list[str]:
        params = [word for key, value in cell.params.items() for word in ("--param", f"{key}={value}")]
        return ["--scenario", cell.scenario, *params, "--build", cell.build]

    return "\n".join(f"  {shlex.join(words(cell))}" for cell in cells)


def _why_none(run: Run, cells: list[Cell], kind: Kind, role: str | None) -> str:
    what, tag, step = kind.replace("cpu", "CPU"), TAGS[kind], PASS_NAMES[kind]
    reasons = [c.not_measured[tag] for cell in cells for c in run.captures(cell) if tag in c.not_measured]
    if reasons:
        return f"{run.path} has no {what} profile: {reasons[0]}"
    if step not in run.manifest.passes:
        return f"{run.path} has no {what} profile: it was made without the `{step}` pass"
    return f"{run.path} has no {what} samples" + (f" of role {role}" if role else "") + " for that choice"
