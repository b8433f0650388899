"""Turn a call tree, which is how an SVG and perf's page hold a profile, into stacks."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pgdrill.profiles.profile import Stack, check_depth, check_frames, check_size


class Call(NamedTuple):
    depth: int  # 0 for the first frame of a stack
    name: str
    own: float


def stacks_of(calls: Sequence[Call]) -> dict[Stack, float]:
    """Return the stack of each call that has a weight of its own. The calls are listed depth first."""
    check_depth(max((call.depth + 1 for call in calls), default=0))
    check_frames(sum(call.depth + 1 for call in calls if call.own))
    stacks: dict[Stack, float] = defaultdict(int)
    path: list[str] = []
    for depth, name, own in calls:
        path[depth:] = [name]
        if own:
            stacks[tuple(path)] += own
            check_size(len(stacks))
    return dict(stacks)
