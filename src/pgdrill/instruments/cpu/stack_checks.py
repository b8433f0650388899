"""The warnings that stand beside a profile's numbers."""

from pgdrill.postgres.stacks.faults import find_faults
from pgdrill.profiles.profile import Profile
from pgdrill.runs.schema import Notice


def check_stacks(profile: Profile) -> list[Notice]:
    return [Notice(*fault) for fault in find_faults(profile)]
