"""Pick profiles out of a run folder by --scenario, --build, --param and --role."""

import shlex
from pathlib import Path
from typing import NamedTuple

from pgdrill.cli.profiles.options import Choice
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.instruments.cpu.profiles import PASS_NAMES, TAGS, DamagedProfile, Kind, capture_warnings, cell_profile
from pgdrill.instruments.registry import open_run
from pgdrill.instruments.waits.summary import NO_HOLDER, nobody_held_the_lock
from pgdrill.profiles.profile import Profile
from pgdrill.runs.names import workload_label
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import ROLES, Cell
from pgdrill.summaries import evidence_of
from pgdrill.system.progress import warn


class LoadedProfile(NamedTuple):
    cell: Cell
    profile: Profile

    @property
    def workload(self) -> str:
        return workload_label(self.cell.scenario, self.cell.params)


def baseline_of(path: Path) -> str:
    builds = open_run(path).manifest.builds
    if not builds:
        raise PgdrillError(f"{path} holds no measurement")
    return builds[0].name


def matching_cells(run: Run, choice: Choice) -> list[Cell]:
    """Return the cells that fit the choice. Raise if there is none."""
    for notice in run.damage:
        warn(notice.text)
    if malformed := [param for param in choice.params or [] if "=" not in param]:
        raise UsageError(f"--param takes KEY=VALUE, not {malformed[0]}")
    if not run.cells():
        raise PgdrillError(f"{run.path} holds no measurement")
    cells = [cell for cell in run.cells() if _matches(cell, choice)]
    if not cells or not {cell.build for cell in cells}.issuperset(choice.builds or []):
        raise UsageError(f"{run.path} has nothing that fits those options. It has:{_as_options(run.cells())}")
    return cells


def load_run(source: str, choice: Choice, *, only_one: bool = False) -> list[LoadedProfile]:
    """Return every profile that fits the choice, in the run's order. Raise if there is none."""
    if choice.event or choice.unit:
        raise UsageError(f"--event and --unit are for files, and {source} is a run folder")
    if choice.under_lock and choice.off_cpu:
        raise UsageError("--under-lock has the holder's sleeps already, so leave out --off-cpu")
    kind: Kind = "under-lock" if choice.under_lock else "off-cpu" if choice.off_cpu else "cpu"
    if choice.lines and kind != "cpu":
        raise UsageError(f"--lines is for CPU profiles, and not for --{kind}")
    run = open_run(Path(source))
    cells = matching_cells(run, choice)
    role = next((role for role in ROLES if role == choice.role), None)
    loaded, errors = [], []
    for cell in cells:
        try:
            if profile := cell_profile(evidence_of(run, cell), kind, role, lines=choice.lines):
                loaded.append(LoadedProfile(cell, profile))
        except DamagedProfile as error:
            errors.append(error)
    if errors and not loaded:
        raise errors[0]
    for damage in errors:
        warn(f"{damage}. That profile is left out.")
    if not loaded and choice.lines and any(cell_profile(evidence_of(run, cell), kind, role) for cell in cells):
        raise PgdrillError(f"{run.path} has no source lines: they take a server with debug information, and a new run")
    if not loaded:
        raise PgdrillError(_why_no_profile(run, cells, kind, role))
    for cell, profile in loaded:
        for notice in capture_warnings(evidence_of(run, cell), kind):
            warn(f"{profile.name}: {notice.text}")
    if only_one and len(loaded) > 1:
        raise UsageError(f"{source} has several profiles. Choose one:{_as_options([cell for cell, _ in loaded])}")
    return loaded


def _matches(cell: Cell, choice: Choice) -> bool:
    has_params = {f"{key}={value}" for key, value in cell.params.items()}.issuperset(choice.params or [])
    has_build = not choice.builds or cell.build in choice.builds
    return choice.scenario in (None, cell.scenario) and has_build and has_params


def _as_options(cells: list[Cell]) -> str:
    """Return a line for each cell, with the options that choose it."""
    text = ""
    for cell in cells:
        params = [word for key, value in cell.params.items() for word in ("--param", f"{key}={value}")]
        text += "\n  " + shlex.join(["--scenario", cell.scenario, *params, "--build", cell.build])
    return text


def _why_no_profile(run: Run, cells: list[Cell], kind: Kind, role: str | None) -> str:
    has_no, tag = f"{run.path} has no {kind.replace('cpu', 'CPU')}", TAGS[kind]
    if reasons := [
        capture.not_measured[tag] for cell in cells for capture in run.captures(cell) if tag in capture.not_measured
    ]:
        return f"{has_no} profile: {reasons[0]}"
    if PASS_NAMES[kind] not in run.manifest.passes:
        return f"{has_no} profile: it was made without the `{PASS_NAMES[kind]}` pass"
    if kind == "under-lock" and all(nobody_held_the_lock(evidence_of(run, cell)) for cell in cells):
        return f"{has_no} profile for that choice: {NO_HOLDER}"
    if kind == "under-lock" and role in (None, "notifier"):
        return f"{has_no} profile: it was not recorded. Make a new run"
    return f"{has_no} samples of role {role} for that choice" if role else f"{has_no} samples for that choice"
