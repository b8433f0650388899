"""Which profiles `diff` compares."""

import re
from dataclasses import replace
from pathlib import Path

from pgdrill.cli.profiles.inputs import is_run, load_profiles
from pgdrill.cli.profiles.options import Choice
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.profiles.profile import Profile

Pair = tuple[Profile, Profile]


def load_pairs(first: str, second: str | None, choice: Choice, transactions: str | None) -> list[Pair]:
    are_runs = [is_run(source) for source in (first, second) if source]
    if choice.builds and len(choice.builds) > 2:
        raise UsageError("diff takes --build twice at most: before, then after")
    if first == second == "-":
        raise UsageError("standard input can be only one of the two inputs")
    if transactions and any(are_runs):
        raise UsageError("--transactions is for two files: a run folder knows its own")
    if second is None:
        if not is_run(first):
            raise UsageError(f"diff needs two inputs, or one run folder, and {first} is not a run folder")
        return _within_run(first, choice)
    if all(are_runs):
        return _across_runs(first, second, choice)
    if transactions is not None and not re.fullmatch(r"[1-9][0-9]{0,17}, ?[1-9][0-9]{0,17}", transactions):
        raise UsageError(f"--transactions takes two counts above 0, such as 31000,29500, not {transactions}")
    before, after = (_load_side(source, choice, mixed=any(are_runs)) for source in (first, second))
    before.notes += [note for note in after.notes if note not in before.notes]  # A diff shows the first side's notes.
    if transactions:
        before.transactions, after.transactions = map(int, transactions.split(","))
    return [(before, after)]


def _load_side(source: str, choice: Choice, mixed: bool) -> Profile:
    """When a run is compared with a file (`mixed`), each takes only the options that are for its kind."""
    if mixed and is_run(source):
        choice = replace(choice, event=None, unit=None)
    elif mixed:
        choice = replace(choice, scenario=None, builds=None, params=None, role=None)
    return load_profiles(source, choice, only_one=True)[0]


def _within_run(source: str, choice: Choice) -> list[Pair]:
    from pgdrill.cli.profiles.run_choice import baseline_of, load_run

    builds = choice.builds or []
    base = builds[0] if len(builds) == 2 else baseline_of(Path(source))
    loaded = load_run(source, replace(choice, builds=[base, *builds] if builds else None))
    bases = {item.workload: item.profile for item in loaded if item.cell.build == base}
    others = [item for item in loaded if item.cell.build != base and item.workload in bases]
    if not others:
        hint = (
            "a build that never takes the commit lock has none under it" if choice.under_lock else "name a second input"
        )
        raise PgdrillError(f"{source} has no profiles of {base} and of another build to compare; {hint}")
    return [(bases[other.workload], other.profile) for other in others]


def _across_runs(first: str, second: str, choice: Choice) -> list[Pair]:
    """Pair each workload with itself: on the same build, unless the builds are named or each run has just one."""
    from pgdrill.cli.profiles.run_choice import load_run

    builds = choice.builds or []
    befores = load_run(first, replace(choice, builds=builds[:1]))
    afters = load_run(second, replace(choice, builds=builds[-1:]))
    one_build_each = all(len({item.cell.build for item in side}) == 1 for side in (befores, afters))
    pairs = [
        (_named_in(first, before.profile), _named_in(second, after.profile))
        for before in befores
        for after in afters
        if before.workload == after.workload and (one_build_each or before.cell.build == after.cell.build)
    ]
    if not pairs:
        hint = "--build A --build B compares unlike builds"
        raise PgdrillError(f"{first} and {second} have no scenario and build in common; {hint}")
    return pairs


def _named_in(source: str, profile: Profile) -> Profile:
    return replace(profile, name=f"{profile.name} in {source}")
