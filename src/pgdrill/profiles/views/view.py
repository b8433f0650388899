"""A profile made ready to be looked at: tidy names, the part that was asked for, and costs in a unit for people."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from pgdrill.errors import PgdrillError, UsageError
from pgdrill.profiles.function_names import tidy, tidy_name
from pgdrill.profiles.profile import KERNEL, NANOSECONDS_IN, Divisor, Profile, Stack, map_stacks, without_kernel
from pgdrill.profiles.views.call_tree import TOP, from_root


class NothingSelected(PgdrillError):
    """A profile has no stack of the kind that was asked for."""


class Scale(NamedTuple):
    factor: float  # Weight times this is a cost in `unit`.
    unit: str  # such as "us per transaction", "ms" or "samples"


@dataclass(frozen=True)
class Selection:
    root: str | None = None  # Keep the stacks that reach this function, from its outermost call on.
    focus: tuple[str, ...] = ()  # Keep the stacks with a frame for each: a function, or else a regular expression.
    ignore: tuple[str, ...] = ()  # Drop the stacks that have a frame for any of these.
    kernel: bool = True  # False counts the kernel's time as that of the function which entered it.


@dataclass
class View:
    profile: Profile
    stacks: dict[Stack, float]
    total: float  # the whole profile's weight, which is the denominator of every share
    scale: Scale
    root: str | None  # None when stacks start at the top
    notes: list[str]

    @property
    def labelled(self) -> bool:
        return self.profile.labelled and self.root is None

    def percent(self, weight: float) -> float:
        return 100 * weight / self.total

    def cost(self, weight: float) -> float:
        return weight * self.scale.factor

    def margin(self, weight: float) -> float:
        """Return how far a part of the total may be off by the chance in sampling: two standard deviations."""
        variance = self.sample_weight * weight * max(0, 1 - weight / self.total)
        return max(2 * math.sqrt(variance), self.sample_weight)

    @cached_property
    def sample_weight(self) -> float:
        return self.profile.sample_weight


def scale_of(unit: str, per: Divisor | None) -> Scale:
    if per is None:
        return Scale(NANOSECONDS_IN[unit] / 1e6, "ms") if unit in NANOSECONDS_IN else Scale(1, unit)
    if unit in NANOSECONDS_IN:
        return Scale(NANOSECONDS_IN[unit] / 1e3 / per.amount, f"us per {per.label}")
    return Scale(1 / per.amount, f"{unit} per {per.label}")


def make_view(profile: Profile, selection: Selection | None = None) -> View:
    return make_views([profile], selection or Selection())[0]


def make_views(profiles: list[Profile], selection: Selection) -> list[View]:
    """Return views that are cut alike, so that they can be compared."""
    tidied = [tidy(profile).stacks for profile in profiles]
    names = set[str]().union(*(stack for stacks in tidied for stack in stacks))
    root = resolve_name(selection.root, names) if selection.root else None
    notes = []
    if selection.root not in (None, TOP) and not root:
        notes.append(f"No stack has {selection.root}, so this starts at the top.")
    focus = [_matching(pattern, names) for pattern in selection.focus]
    ignore = set[str]().union(*(_matching(pattern, names) for pattern in selection.ignore))
    notes += [f"Only stacks with {pattern} are shown." for pattern in selection.focus]
    notes += [f"Stacks with {pattern} are left out." for pattern in selection.ignore]

    def is_selected(stack: Stack) -> bool:
        return ignore.isdisjoint(stack) and not any(matches.isdisjoint(stack) for matches in focus)

    views = []
    for profile, stacks in zip(profiles, tidied, strict=True):
        kept = {stack: weight for stack, weight in stacks.items() if weight and is_selected(stack)}
        if root:
            kept = from_root(kept, root)
        if not selection.kernel:
            # A stack with no user frame keeps the kernel's entry point.
            kept = map_stacks(kept, partial(without_kernel, keep=2 if profile.labelled and not root else 1))
        scale = scale_of(profile.unit, profile.per)
        views.append(View(profile, kept, profile.total, scale, root, [*notes, *profile.notes]))
    has_stacks = any(profile.stacks for profile in profiles)
    if has_stacks and not any(weight for view in views for weight in view.stacks.values()):
        raise NothingSelected(f"no stack of {profiles[0].name} is left by --root, --focus and --ignore")
    return views


class FunctionCost(NamedTuple):
    own: float
    total: float  # The cost with all callees. A stack counts once, however often the function recurses in it.


def function_costs(view: View) -> dict[str, FunctionCost]:
    own: dict[str, float] = defaultdict(int)
    total: dict[str, float] = defaultdict(int)
    for stack, weight in view.stacks.items():
        functions = (stack[1:] or stack) if view.labelled else stack
        own[functions[-1]] += weight
        for name in set(functions):
            total[name] += weight
    return {name: FunctionCost(own[name], weight) for name, weight in total.items()}


def ranked_costs(view: View, by_total: bool = False, min_percent: float = 0) -> list[tuple[str, FunctionCost]]:
    def order(item: tuple[str, FunctionCost]) -> tuple[float, float, str]:
        name, (own, total) = item
        return (-total, -own, name) if by_total else (-own, -total, name)

    ranked = sorted(function_costs(view).items(), key=order)
    return [(name, cost) for name, cost in ranked if view.percent(cost.total if by_total else cost.own) >= min_percent]


def resolve_name(name: str, names: set[str]) -> str | None:
    """Return a function's name as the views spell it.

    The user may give its raw name, end it with (), or omit the kernel's mark.
    """
    bare = tidy_name(name.removesuffix("()"))
    spellings = name, tidy_name(name), bare, bare + KERNEL
    return next((spelling for spelling in spellings if spelling in names), None)


def _matching(pattern: str, names: set[str]) -> set[str]:
    if exact := resolve_name(pattern, names):
        return {exact}
    if pattern.endswith("()"):  # This asks for one function, as it does in the report's search.
        return set()
    try:
        return set(filter(re.compile(pattern).search, names))
    except re.error as error:
        raise UsageError(f"{pattern} is neither a function in the profile nor a regular expression: {error}") from None
