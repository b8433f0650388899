"""Shorten the trunk that all of a backend's stacks share."""

from pgdrill.profiles.profile import Profile, Stack, map_profile

POSTGRES_ROOT = "PostgresMain"


def without_trunk(profile: Profile) -> Profile:
    """Drop the frames between a stack's role and PostgresMain. Other stacks stay whole, so no cost is lost."""
    return map_profile(profile, _shortened)


def _shortened(stack: Stack) -> Stack:
    start = stack.index(POSTGRES_ROOT, 1) if POSTGRES_ROOT in stack[1:] else 1
    return stack[:1] + stack[start:]


def default_root(*profiles: Profile) -> str | None:
    """Return PostgresMain if any of the profiles has that function."""
    stacks = (stack for profile in profiles for stack in profile.stacks)
    return POSTGRES_ROOT if any(POSTGRES_ROOT in stack for stack in stacks) else None
