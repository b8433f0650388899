"""Keep trees of very many stacks to a size that can be drawn."""

from collections import defaultdict
from collections.abc import Sequence

from pgdrill.profiles.profile import Stack, map_stacks

SMALL_CALLS = "[small calls]"
_RESOLUTION = 4000  # calls under 1/4000 of the whole are tiny: a third of a pixel in a flame graph


def pruned(sides: Sequence[dict[Stack, float]], deciding_sides: int = 1) -> list[dict[Stack, float]]:
    """Merge each function's calls that are tiny on all of the first `deciding_sides` sides. No total changes."""
    if max(map(len, sides)) <= _RESOLUTION:
        return list(sides)
    shares: defaultdict[Stack, float] = defaultdict(float)
    for side in sides[:deciding_sides]:
        total = sum(side.values()) or 1
        for stack, weight in side.items():
            shares[stack] += weight / total
    replacements: dict[Stack, Stack] = {}
    pending = [(0, list({stack for side in sides for stack in side}))]
    while pending:
        depth, stacks = pending.pop()
        calls = defaultdict(list)
        for stack in stacks:
            if len(stack) > depth:
                calls[stack[depth]].append(stack)
        lumped = (*stacks[0][:depth], SMALL_CALLS)
        for stacks_below in calls.values():
            if depth and sum(shares[stack] for stack in stacks_below) * _RESOLUTION < deciding_sides:
                replacements.update(dict.fromkeys(stacks_below, lumped))
            else:
                pending.append((depth + 1, stacks_below))
    return [map_stacks(side, lambda stack: replacements.get(stack, stack)) for side in sides]
