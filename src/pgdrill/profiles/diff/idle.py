"""Take idle time out of two off-CPU profiles before they are compared.

Idle processes sleep through the whole window, so their time per transaction only mirrors the throughput. It is no cost,
and it is often a thousand times the time for which processes are blocked.
"""

from dataclasses import replace

from pgdrill.profiles.profile import IsIdle, Profile, without_idle


def blocked_time(before: Profile, after: Profile, is_idle: IsIdle) -> tuple[Profile, Profile, list[str]]:
    """Return both profiles without their idle stacks, and a note that says how much was left out, if anything was."""
    old, new = (replace(side, stacks=without_idle(side.stacks, is_idle)) for side in (before, after))
    if (len(old.stacks), len(new.stacks)) == (len(before.stacks), len(after.stacks)):
        return before, after, []
    note = (
        "Only blocked time is compared. The sleep of backends that wait for their client, and of background processes, "
        f"is left out as idle: {_idle_share(before, old)} of the off-CPU time of {before.name}, and "
        f"{_idle_share(after, new)} of that of {after.name}."
    )
    return old, new, [note]


def _idle_share(whole: Profile, blocked: Profile) -> str:
    share = 1 - blocked.total / whole.total
    if 0.99 < share < 1:
        return "over 99%"
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"
