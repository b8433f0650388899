"""Shorten the trunk that all of a backend's stacks share."""

from collections import defaultdict
from dataclasses import replace

from pgdrill.analysis.profile_view import POSTGRES_ROOT
from pgdrill.stacks.profile import Profile, Stack


def without_trunk(profile: Profile) -> Profile:
    """Drop the frames between a stack's role and PostgresMain. Other stacks stay whole, so no cost is lost."""
    stacks: dict[Stack, float] = defaultdict(int)
    for stack, weight in profile.stacks.items():
        start = stack.index(POSTGRES_ROOT, 1) if POSTGRES_ROOT in stack[1:] else 1
        stacks[stack[:1] + stack[start:]] += weight
    return replace(profile, stacks=dict(stacks))
