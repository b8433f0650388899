"""Costs by source line, from stacks with lines. A line's own cost includes the libraries and the kernel under it."""

import difflib
import re
from collections import defaultdict
from typing import NamedTuple

from pgdrill.errors import PgdrillError
from pgdrill.profiles.diff.compare import Diff, diff_profiles
from pgdrill.profiles.diff.noise import Change
from pgdrill.profiles.profile import IsIdle, Profile, Stack, map_profile, never_idle
from pgdrill.profiles.views.view import Selection, View

_GONE = "-"  # the suffix for the frame of a line that the later build does not have
_CONTEXT_LINES = 2
_LINE_FRAME = re.compile(r"@(.+):(\d{1,9})")  # In a stack, this follows each function that has debug information.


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
        return self.own.verdict or (self.total.verdict if self.total.verdict in ("new", "gone") else "")


def line_costs(view: View) -> list[LineCost]:
    own: defaultdict[str, float] = defaultdict(float)
    total: defaultdict[str, float] = defaultdict(float)
    for stack, weight in view.stacks.items():
        if lines := [frame for frame in stack if frame.startswith("@")]:
            own[lines[-1]] += weight
        for frame in set(lines):
            total[frame] += weight
    functions = _function_by_line(view.stacks)
    return [
        LineCost(*place, functions[frame], own[frame], weight, _text(view.profile, *place))
        for frame, weight in total.items()
        if (place := _parse_line_frame(frame))
    ]


def ranked_lines(view: View, by_total: bool, min_percent: float) -> list[LineCost]:
    if not (costs := line_costs(view)):
        raise PgdrillError(f"{view.profile.name} has no source lines: they take a program with debug information")
    weighted = sorted(((cost.total if by_total else cost.own, cost) for cost in costs), reverse=True)
    return [cost for weight, cost in weighted if view.percent(weight) >= min_percent]


def listings(view: View, min_percent: float) -> dict[str, list[LineCost]]:
    """Return the sampled lines and their neighbours, in order, of each function that costs at least `min_percent`."""
    sampled: defaultdict[str, dict[tuple[str, int], LineCost]] = defaultdict(dict)
    for cost in line_costs(view):
        sampled[cost.function][cost.file, cost.line] = cost
    by_function = {}
    for name, costs in sampled.items():
        if view.percent(sum(cost.total for cost in costs.values())) < min_percent:
            continue
        for file, line in list(costs):
            source = view.profile.source.get(file, {})
            for near in range(line - _CONTEXT_LINES, line + _CONTEXT_LINES + 1):
                if near in source:
                    costs.setdefault((file, near), LineCost(file, near, name, 0, 0, source[near]))
        by_function[name] = [costs[place] for place in sorted(costs)]
    return by_function


def diff_lines(
    before: Profile, after: Profile, selection: Selection, is_idle: IsIdle = never_idle
) -> tuple[Diff, list[LineChange]]:
    """Compare two profiles line by line. The largest change comes first."""
    moved = _moves(before, after)
    diff = diff_profiles(_renamed(before, moved), _renamed(after, {}), selection, is_idle=is_idle)
    origins = {new: old for old, new in moved.items()}
    functions = _function_by_line(diff.before.stacks) | _function_by_line(diff.after.stacks)
    changes = []
    for frame, own, total, *_ in diff.functions:
        if not (place := _parse_line_frame(frame.removesuffix(_GONE))):
            continue
        file, line = place
        if frame.endswith(_GONE):
            changes.append(LineChange(file, None, line, functions[frame], own, total, _text(before, file, line)))
            continue
        line_before, text = None, _text(after, file, line)
        if origin := _parse_line_frame(origins.get(frame, "")):
            line_before, text = origin[1], text or _text(before, *origin)
        changes.append(LineChange(file, line, line_before, functions[frame], own, total, text))
    if not (before.source and after.source):
        diff.notes.append("The source of one side is not known, so lines are matched by number, which a patch shifts.")
    changes.sort(key=lambda change: (not change.own.verdict, not change.verdict, -abs(change.own.delta)))
    return diff, changes


def _moves(before: Profile, after: Profile) -> dict[str, str]:
    """Map each line's frame in `before` to its frame in `after`, matching by its text and its neighbours'."""
    places = {frame: place for stack in before.stacks for frame in stack if (place := _parse_line_frame(frame))}
    moved = {frame: frame for frame in places}
    for file in before.source.keys() & after.source.keys():
        old, new = (sorted(side.source[file].items()) for side in (before, after))
        moved |= {frame: frame + _GONE for frame, place in places.items() if place[0] == file}
        texts = [[text.strip() for _, text in side] for side in (old, new)]
        matcher = difflib.SequenceMatcher(None, texts[0], texts[1], autojunk=False)
        matches = [(0, 0, len(old))] if old == new else matcher.get_matching_blocks()
        for old_start, new_start, count in matches:
            moved |= {f"@{file}:{old[old_start + n][0]}": f"@{file}:{new[new_start + n][0]}" for n in range(count)}
    return moved


def _renamed(profile: Profile, names: dict[str, str]) -> Profile:
    """Rename frames, and end each stack at its last line, which thereby gets all the cost under it."""

    def cut(stack: Stack) -> Stack:
        end = next((depth for depth in range(len(stack), 0, -1) if stack[depth - 1].startswith("@")), len(stack))
        return tuple(names.get(frame, frame) for frame in stack[:end])

    return map_profile(profile, cut)


def _function_by_line(stacks: dict[Stack, float]) -> dict[str, str]:
    functions = {}
    for stack in stacks:
        function = ""
        for frame in stack:
            if frame.startswith("@"):
                functions[frame] = function
            else:
                function = frame
    return functions


def _parse_line_frame(frame: str) -> tuple[str, int] | None:
    match = _LINE_FRAME.fullmatch(frame) if frame.startswith("@") else None
    return (match[1], int(match[2])) if match else None


def _text(profile: Profile, file: str, line: int) -> str:
    return profile.source.get(file, {}).get(line, "")
