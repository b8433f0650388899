"""Shorten the trunk that all of a backend's stacks share."""

from collections import defaultdict
from dataclasses import replace

from pgdrill.profiles.profile import Profile, Stack

POSTGRES_ROOT = "PostgresMain"


def without_trunk(profile: Profile) -> Profile:
    """Drop the frames between a stack's role and PostgresMain. Other stacks stay whole, so no cost is lost."""
    blocks = {number: part._replace(stacks=_shortened(part.stacks)) for number, part in profile.blocks.items()}
    return replace(profile, stacks=_shortened(profile.stacks), blocks=blocks)


def _shortened(whole: dict[Stack, float]) -> dict[Stack, float]:
    stacks: dict[Stack, float] = defaultdict(int)
    for stack, weight in whole.items():
        start = stack.index(POSTGRES_ROOT, 1) if POSTGRES_ROOT in stack[1:] else 1
        stacks[stack[:1] + stack[start:]] += weight
    return dict(stacks)


def default_root(*profiles: Profile) -> str | None:
    """PostgresMain, for profiles of a server."""
    stacks = (stack for profile in profiles for stack in profile.stacks)
    return POSTGRES_ROOT if any(POSTGRES_ROOT in stack for stack in stacks) else None
