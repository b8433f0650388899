"""From INPUT and its options to profiles. A file gives one; a run folder one for each cell that was chosen."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pgdrill.cli.profiles.choice import Choice
from pgdrill.errors import UsageError
from pgdrill.postgres.stacks.faults import find_faults
from pgdrill.profiles.profile import COUNTS, NANOSECONDS, SAMPLES, Profile
from pgdrill.profiles.readers.inputs import is_recording_folder, read_profile
from pgdrill.system.progress import warn

if TYPE_CHECKING:
    from pgdrill.cli.profiles.run_choice import Chosen
    from pgdrill.profiles.views.view import Selection, View

_NANOSECONDS_IN = {"ns": 1, "us": 1000, "ms": 1_000_000}


def is_run(source: str) -> bool:
    return source != "-" and Path(source).is_dir() and not is_recording_folder(Path(source))


def load_profiles(source: str, choice: Choice) -> list[Profile]:
    if is_run(source):
        return [chosen.profile for chosen in load_run(source, choice)]
    if choice.scenario or choice.builds or choice.params or choice.role:
        raise UsageError(f"--scenario, --build, --param and --role choose within a run folder, and {source} is not one")
    profile = replace(read_profile(source, choice.event, choice.lines), off_cpu=choice.off_cpu)
    if choice.unit is None:
        return [profile]
    if profile.unit != COUNTS:
        raise UsageError(f"--unit is for files that do not say what they count, and {profile.name} has {profile.unit}")
    if choice.unit == SAMPLES:
        return [replace(profile, unit=SAMPLES, samples=round(profile.total))]
    stacks = {stack: weight * _NANOSECONDS_IN[choice.unit] for stack, weight in profile.stacks.items()}
    return [replace(profile, stacks=stacks, unit=NANOSECONDS)]


def load_run(source: str, choice: Choice) -> list["Chosen"]:
    from pgdrill.cli.profiles.run_choice import choose

    if choice.event or choice.unit:
        raise UsageError(f"--event and --unit are for files, and {source} is a run folder")
    return choose(Path(source), choice)


def load_one(source: str, choice: Choice) -> Profile:
    if not is_run(source):
        return load_profiles(source, choice)[0]
    from pgdrill.cli.profiles.run_choice import the_one

    return the_one(source, load_run(source, choice)).profile


def load_views(source: str, choice: Choice, selection: "Selection", callers_of: str | None = None) -> list["View"]:
    """Of several profiles, one in which the selection finds nothing is named and passed over."""
    from pgdrill.profiles.views.drill_down import callers
    from pgdrill.profiles.views.view import NothingSelected, make_view

    profiles = load_profiles(source, choice)
    warn_of_stacks(*profiles)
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


def warn_of_stacks(*profiles: Profile) -> None:
    for profile in profiles:
        with_lines = any(frame.startswith("@") for stack in itertools.islice(profile.stacks, 100) for frame in stack)
        for text in [*profile.problems, *(fault.text for fault in ([] if with_lines else find_faults(profile)))]:
            warn(f"{profile.name}: {text}")
