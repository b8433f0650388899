"""Keep trees of very many stacks to a size that can be drawn."""

from collections import defaultdict
from collections.abc import Sequence

from pgdrill.profiles.profile import Stack

SMALL_CALLS = "[small calls]"
_FINEST = 4000  # parts of the whole. One is a third of a pixel in a flame graph


def pruned(sides: Sequence[dict[Stack, float]], judged: int = 1) -> list[dict[Stack, float]]:
    """Under each function, the calls that are tiny on all of the first `judged` sides become one. No total changes."""
    if max(map(len, sides)) <= _FINEST:
        return list(sides)
    shares: defaultdict[Stack, float] = defaultdict(float)
    for side in sides[:judged]:
        total = sum(side.values()) or 1
        for stack, weight in side.items():
            shares[stack] += weight / total
    cut: dict[Stack, Stack] = {}
    pending = [(0, list({stack for side in sides for stack in side}))]
    while pending:
        depth, stacks = pending.pop()
        calls = defaultdict(list)
        for stack in stacks:
            if len(stack) > depth:
                calls[stack[depth]].append(stack)
        lumped = (*stacks[0][:depth], SMALL_CALLS)
        for under in calls.values():
            if depth and sum(map(shares.__getitem__, under)) * _FINEST < judged:
                cut.update(dict.fromkeys(under, lumped))
            else:
                pending.append((depth + 1, under))
    found = []
    for side in sides:
        merged: defaultdict[Stack, float] = defaultdict(int)
        for stack, weight in side.items():
            merged[cut.get(stack, stack)] += weight
        found.append(dict(merged))
    return found
