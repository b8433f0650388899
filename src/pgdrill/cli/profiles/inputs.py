"""From INPUT and its options to profiles. A file gives one; a run folder gives one for each chosen cell."""

from dataclasses import replace
from pathlib import Path

from pgdrill.cli.profiles.options import Choice, Kernel, StackFilter, Unit
from pgdrill.cli.profiles.output import warn_of_problems
from pgdrill.errors import UsageError
from pgdrill.profiles.profile import COUNTS, SAMPLES, Profile
from pgdrill.profiles.readers.inputs import is_recording_folder, read_profile
from pgdrill.profiles.views.drill_down import callers
from pgdrill.profiles.views.view import NothingSelected, Selection, View, make_view
from pgdrill.system.progress import warn


def is_run(source: str) -> bool:
    return source != "-" and Path(source).is_dir() and not is_recording_folder(Path(source))


def selection_of(stacks: StackFilter, kernel: Kernel) -> Selection:
    return Selection(stacks.root, tuple(stacks.focus or ()), tuple(stacks.ignore or ()), kernel is Kernel.OPEN)


def load_profiles(source: str, choice: Choice, *, only_one: bool = False) -> list[Profile]:
    if is_run(source):
        from pgdrill.cli.profiles.run_choice import load_run  # slow to import, and a file does not need it

        return [profile for _, profile in load_run(source, choice, only_one=only_one)]
    if choice.scenario or choice.builds or choice.params or choice.role:
        raise UsageError(f"--scenario, --build, --param and --role choose within a run folder, and {source} is not one")
    if choice.under_lock:
        raise UsageError(
            f"--under-lock needs a run folder, which knows when the lock was held, and {source} is not one"
        )
    profile = read_profile(source, choice.event, choice.lines)
    profile.off_cpu = profile.off_cpu or choice.off_cpu
    if choice.unit is None or choice.unit == profile.unit:
        return [profile]
    if profile.unit != COUNTS:
        raise UsageError(f"--unit is for files that do not say what they count, and {profile.name} has {profile.unit}")
    if choice.unit is Unit.SAMPLES:
        return [replace(profile, unit=SAMPLES, samples=round(profile.total))]
    return [replace(profile, unit=choice.unit.value)]


def load_views(source: str, choice: Choice, selection: Selection, callers_of: str | None = None) -> list[View]:
    """Return a view of each profile. One with no selected stack is skipped with a warning, unless all are so."""
    profiles = load_profiles(source, choice)
    warn_of_problems(*profiles)
    views, failures = [], []
    for profile in profiles:
        try:
            view = make_view(profile, selection)
            views.append(callers(view, callers_of) if callers_of else view)
        except NothingSelected as error:
            failures.append(error)
    if not views:
        raise failures[0]
    for failure in failures:
        warn(str(failure))
    return views
