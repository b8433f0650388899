"""Which profiles `diff` compares."""

import re
from dataclasses import replace

from pgdrill.cli.profiles.choice import Choice
from pgdrill.cli.profiles.inputs import is_run, load_one, load_run
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.profiles.profile import Profile

Pair = tuple[Profile, Profile]


def load_pairs(first: str, second: str | None, choice: Choice, transactions: str | None) -> list[Pair]:
    runs = [is_run(source) for source in (first, second) if source]
    if len(choice.builds) > 2:
        raise UsageError("diff takes --build twice at most: before, then after")
    if first == second == "-":
        raise UsageError("standard input can be only one of the two inputs")
    if transactions and any(runs):
        raise UsageError("--transactions is for two files: a run folder knows its own")
    if second is None:
        if not runs[0]:
            raise UsageError(f"diff needs two inputs, or one run folder, and {first} is not a run folder")
        return _within_run(first, choice)
    if all(runs):
        return _across_runs(first, second, choice)
    counts = _counts(transactions)
    before, after = (_one_side(source, choice, any(runs)) for source in (first, second))
    return [
        (replace(before, transactions=counts[0]), replace(after, transactions=counts[1])) if counts else (before, after)
    ]


def _counts(text: str | None) -> list[int]:
    if text is None:
        return []
    if not re.fullmatch(r"[1-9][0-9]{0,17}, ?[1-9][0-9]{0,17}", text):
        raise UsageError(f"--transactions takes two counts above 0, such as 31000,29500, not {text}")
    return [int(count) for count in text.split(",")]


def _one_side(source: str, choice: Choice, mixed: bool) -> Profile:
    """When a run is compared with a file, each takes the options that are for its kind."""
    if mixed and is_run(source):
        choice = replace(choice, event=None, unit=None)
    elif mixed:
        choice = Choice(off_cpu=choice.off_cpu, event=choice.event, unit=choice.unit, lines=choice.lines)
    return load_one(source, choice)


def _within_run(source: str, choice: Choice) -> list[Pair]:
    from pgdrill.cli.profiles.run_choice import baseline_of

    base = choice.builds[0] if len(choice.builds) == 2 else baseline_of(source)
    chosen = load_run(source, replace(choice, builds=(base, *choice.builds) if choice.builds else ()))
    bases = {item.workload: item.profile for item in chosen if item.cell.build == base}
    pairs = [(bases[i.workload], i.profile) for i in chosen if i.cell.build != base and i.workload in bases]
    if not pairs:
        raise PgdrillError(f"{source} has no profiles of {base} and of another build to compare; name a second input")
    return pairs


def _across_runs(first: str, second: str, choice: Choice) -> list[Pair]:
    """Each workload with itself: on the same build, unless the builds are named or each run has just one."""
    before = load_run(first, replace(choice, builds=choice.builds[:1]))
    after = load_run(second, replace(choice, builds=choice.builds[-1:]))
    one_each = all(len({item.cell.build for item in side}) == 1 for side in (before, after))
    pairs = [
        (
            replace(a.profile, name=f"{a.profile.name} in {first}"),
            replace(b.profile, name=f"{b.profile.name} in {second}"),
        )
        for a in before
        for b in after
        if a.workload == b.workload and (one_each or a.cell.build == b.cell.build)
    ]
    if not pairs:
        raise PgdrillError(
            f"{first} and {second} have no scenario and build in common; --build A --build B compares unlike builds"
        )
    return pairs
