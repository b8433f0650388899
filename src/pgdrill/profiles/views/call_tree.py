"""Stacks as a tree, downwards from the roots or upwards from one function. Nothing here recurses: stacks are deep."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pgdrill.profiles.profile import Stack, map_stacks, sum_by_stack

TOP = "all"
SMALL_CALLS = "[small calls]"
_RESOLUTION = 4000  # calls under 1/4000 of the whole are tiny: a third of a pixel in a flame graph


@dataclass(slots=True, eq=False, repr=False)
class Node:
    name: str
    total: float = 0  # the weight of this call and all that it calls
    own: float = 0  # the weight of the stacks that end here
    children: dict[str, "Node"] = field(default_factory=dict)

    def ranked(self) -> list["Node"]:
        return sorted(self.children.values(), key=lambda child: (-child.total, child.name))


def call_tree(stacks: Mapping[Stack, float], min_weight: float = 0) -> Node:
    """Return the TOP node, which stands above the first frame of every stack.

    Below the first frames, a call that weighs less than `min_weight` is not opened.
    """
    top = Node(TOP, sum(stacks.values()))
    pending = [(top, 0, list(stacks.items()))]
    while pending:
        node, depth, items_below = pending.pop()
        calls = defaultdict(list)
        for item in items_below:
            if len(item[0]) > depth:
                calls[item[0][depth]].append(item)
            else:
                node.own += item[1]
        for name, items in calls.items():
            child = node.children[name] = Node(name, sum(weight for _, weight in items))
            if child.total >= min_weight or not depth:
                pending.append((child, depth + 1, items))
    return top


def from_root(stacks: Mapping[Stack, float], root: str) -> dict[Stack, float]:
    """Return the stacks that reach `root`, from its outermost call on."""
    return sum_by_stack((stack[stack.index(root) :], weight) for stack, weight in stacks.items() if root in stack)


def caller_stacks(stacks: Mapping[Stack, float], function: str) -> dict[Stack, float]:
    """Return the stacks that reach a function, inverted: the function, its caller, and so on. Recursion counts once."""
    reaching = (stack for stack in stacks if function in stack)
    return sum_by_stack((stack[stack.index(function) :: -1], stacks[stack]) for stack in reaching)


def pruned(sides: Sequence[dict[Stack, float]], deciding_sides: int = 1) -> list[dict[Stack, float]]:
    """Keep trees drawable: merge calls that are tiny on all of the first `deciding_sides` sides. No total changes."""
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
