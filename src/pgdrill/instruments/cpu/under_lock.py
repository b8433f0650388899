"""Make a profile under the commit lock describe the untraced server.

Tracing leaves the holder's own work much as it is, but it can triple a hand-off, which is mostly scheduling. A lock
cannot be busy for longer than the untraced server took for a transaction, so the excess is taken off the hand-off.
"""

from collections.abc import Sequence
from dataclasses import replace

from pgdrill.instruments.cpu.readings import HAND_OFF, UnderLockProfile
from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.postgres.stacks.trunk import without_trunk
from pgdrill.profiles.profile import Profile

_MAX_HAND_OFF_FACTOR = 3
_NOTE = (
    "A hold runs from the grant of the commit lock until its holder begins to release its locks, and the hand-off from "
    "there until the next holder runs. The time in the probes is left out."
)
_FITTED_NOTE = "Tracing lengthens a hand-off, so it is shortened here to fit the untraced tps."


def fit_to_untraced(profile: Profile, readings: Sequence[UnderLockProfile], evidence: Evidence) -> Profile:
    profile = replace(without_trunk(profile), notes=[_NOTE])
    if (available := _untraced_nanoseconds(profile, evidence)) and available < profile.total:
        hand_off = sum(weight for stack, weight in profile.stacks.items() if HAND_OFF in stack)
        held = profile.total - hand_off
        fitted = max(available - held, hand_off / _MAX_HAND_OFF_FACTOR)
        overall = min(1, available / (held + fitted))  # The window can also meet a slow moment, as of the disk.
        profile.stacks = {
            stack: weight * overall * (fitted / hand_off if HAND_OFF in stack else 1)
            for stack, weight in profile.stacks.items()
        }
        profile.notes = [f"{_NOTE} {_FITTED_NOTE}"]
    # The states are timed and not sampled, but in so short a window they are no surer than as many samples.
    if sample_seconds := max((reading.sample_seconds or 0 for reading in readings), default=0):
        profile.samples = max(1, round(profile.total / 1e9 / sample_seconds))
    return profile


def _untraced_nanoseconds(profile: Profile, evidence: Evidence) -> float | None:
    """Return how long the untraced server took for the profile's transactions. A live server's load is not steady."""
    seconds_each = quotient((load.seconds, load.transactions) for load in evidence.loads)
    if not (evidence.untraced_cpu_us and seconds_each and profile.transactions):
        return None
    return 1e9 * seconds_each * profile.transactions
