"""Costs by source line, from stacks with lines. A line's own cost includes the libraries and the kernel under it."""

import difflib
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from pgdrill.errors import PgdrillError
from pgdrill.profiles.diff.compare import Diff, diff_profiles
from pgdrill.profiles.diff.noise import Change
from pgdrill.profiles.line_frames import place_of
from pgdrill.profiles.profile import IsIdle, Profile, Stack, never_idle
from pgdrill.profiles.views.view import Selection, View

_GONE = "-"  # after the frame of a line that the later build does not have
_AROUND = 2


class LineCost(NamedTuple):
    file: str
    line: int
    function: str
    own: float
    total: float
    text: str


class LineChange(NamedTuple):
    file: str
    line: int | None
    line_before: int | None
    function: str
    own: Change
    total: Change
    text: str

    @property
    def verdict(self) -> str:
        return self.own.verdict or self.total.verdict * (self.total.verdict in ("new", "gone"))


def line_costs(view: View) -> list[LineCost]:
    own: defaultdict[str, float] = defaultdict(float)
    total: defaultdict[str, float] = defaultdict(float)
    for stack, weight in view.stacks.items():
        if lines := [frame for frame in stack if frame.startswith("@")]:
            own[lines[-1]] += weight
        for frame in set(lines):
            total[frame] += weight
    functions = _functions(view.stacks)
    return [
        LineCost(*place, functions[frame], own[frame], weight, _text(view.profile, *place))
        for frame, weight in total.items()
        if (place := place_of(frame))
    ]


def ranked_lines(view: View, by_total: bool, min_percent: float) -> list[LineCost]:
    if not (costs := line_costs(view)):
        raise PgdrillError(f"{view.profile.name} has no source lines: they take a program with debug information")
    weighed = [(one.total if by_total else one.own, one) for one in costs]
    return [one for weight, one in sorted(weighed, reverse=True) if view.percent(weight) >= min_percent]


def listings(view: View, least_percent: float) -> dict[str, list[LineCost]]:
    """For each function of at least that cost, its sampled lines and their neighbours, in order."""
    sampled: defaultdict[str, dict[tuple[str, int], LineCost]] = defaultdict(dict)
    for one in line_costs(view):
        sampled[one.function][one.file, one.line] = one
    found = {}
    for name, costs in sampled.items():
        if view.percent(sum(one.total for one in costs.values())) >= least_percent:
            near = {(file, line + step) for file, line in costs for step in range(-_AROUND, _AROUND + 1)}
            known = (
                place for place in sorted(near) if place in costs or place[1] in view.profile.source.get(place[0], {})
            )
            found[name] = [
                costs.get(place) or LineCost(*place, name, 0, 0, _text(view.profile, *place)) for place in known
            ]
    return found


def diff_lines(
    before: Profile, after: Profile, selection: Selection, is_idle: IsIdle = never_idle
) -> tuple[Diff, list[LineChange]]:
    """The largest change first."""
    moved = _moves(before, after)
    diff = diff_profiles(_renamed(before, moved), _renamed(after, {}), selection, is_idle=is_idle)
    origins = {now: then for then, now in moved.items()}
    functions = _functions(diff.before.stacks) | _functions(diff.after.stacks)
    changes = []
    for one in diff.functions:
        if place := place_of(one.name.removesuffix(_GONE)):
            file, line = place
            lines: tuple[int | None, int | None]
            if one.name.endswith(_GONE):
                lines, text = (None, line), _text(before, file, line)
            else:
                earlier = place_of(origins.get(one.name, ""))
                lines, text = (
                    (line, earlier[1] if earlier else None),
                    _text(after, file, line) or (_text(before, *earlier) if earlier else ""),
                )
            changes.append(LineChange(file, lines[0], lines[1], functions[one.name], one.own, one.total, text))
    if not (before.source and after.source):
        diff.notes.append("The source of one side is not known, so lines are matched by number, which a patch shifts.")
    return diff, sorted(changes, key=lambda one: (not one.own.verdict, not one.verdict, -abs(one.own.delta)))


def _moves(before: Profile, after: Profile) -> dict[str, str]:
    """For the frame of each line before, its frame after. A line is known by its text and its neighbours'."""
    places = {frame: place for stack in before.stacks for frame in stack if (place := place_of(frame))}
    moved = {frame: frame for frame in places}
    for file in before.source.keys() & after.source.keys():
        old, new = (sorted(side.source[file].items()) for side in (before, after))
        moved |= {frame: frame + _GONE for frame, place in places.items() if place[0] == file}
        texts = [[text.strip() for _, text in side] for side in (old, new)]
        matcher = difflib.SequenceMatcher(None, texts[0], texts[1], autojunk=False)
        for start, its_start, count in [(0, 0, len(old))] if old == new else matcher.get_matching_blocks():
            moved |= {f"@{file}:{old[start + n][0]}": f"@{file}:{new[its_start + n][0]}" for n in range(count)}
    return moved


def _renamed(profile: Profile, names: dict[str, str]) -> Profile:
    """Each stack ends at its last line, which then has all the cost under it."""

    def cut(stacks: dict[Stack, float]) -> dict[Stack, float]:
        found: defaultdict[Stack, float] = defaultdict(int)
        for stack, weight in stacks.items():
            end = next((place for place in range(len(stack), 0, -1) if stack[place - 1].startswith("@")), len(stack))
            found[tuple(names.get(frame, frame) for frame in stack[:end])] += weight
        return dict(found)

    blocks = {number: part._replace(stacks=cut(part.stacks)) for number, part in profile.blocks.items()}
    return replace(profile, stacks=cut(profile.stacks), blocks=blocks)


def _functions(stacks: dict[Stack, float]) -> dict[str, str]:
    """Of each line."""
    found = {}
    for stack in stacks:
        function = ""
        for frame in stack:
            if frame.startswith("@"):
                found[frame] = function
            else:
                function = frame
    return found


def _text(profile: Profile, file: str, line: int) -> str:
    return profile.source.get(file, {}).get(line, "")
