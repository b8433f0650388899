"""Stacks as a tree, downwards from the roots or upwards from one function. Nothing here recurses: stacks are deep."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from pgdrill.profiles.profile import Stack

TOP = "all"


@dataclass(slots=True, eq=False, repr=False)
class Node:
    name: str
    total: float = 0
    """The weight of this call and all that it calls."""
    own: float = 0
    """The weight of the stacks that end here."""
    children: dict[str, "Node"] = field(default_factory=dict)

    def ranked(self) -> list["Node"]:
        return sorted(self.children.values(), key=lambda child: (-child.total, child.name))


def call_tree(stacks: Mapping[Stack, float], least: float = 0) -> Node:
    """The node returned is TOP, which stands above the first frame of every stack.

    Below the first frames, a call that weighs less than `least` is not opened.
    """
    top = Node(TOP, sum(stacks.values()))
    pending = [(top, 0, list(stacks.items()))]
    while pending:
        node, depth, under = pending.pop()
        calls = defaultdict(list)
        for item in under:
            if len(item[0]) > depth:
                calls[item[0][depth]].append(item)
            else:
                node.own += item[1]
        for name, items in calls.items():
            child = node.children[name] = Node(name, sum(weight for _, weight in items))
            if child.total >= least or not depth:
                pending.append((child, depth + 1, items))
    return top


def from_root(stacks: Mapping[Stack, float], root: str) -> dict[Stack, float]:
    """The stacks that reach a function, from its outermost call on."""
    cut: dict[Stack, float] = defaultdict(int)
    for stack, weight in stacks.items():
        if root in stack:
            cut[stack[stack.index(root) :]] += weight
    return dict(cut)


def caller_stacks(stacks: Mapping[Stack, float], function: str) -> dict[Stack, float]:
    """The stacks that reach a function, turned over: the function, its caller, and so on. Recursion counts once."""
    turned: dict[Stack, float] = defaultdict(int)
    for stack, weight in stacks.items():
        if function in stack:
            turned[stack[stack.index(function) :: -1]] += weight
    return dict(turned)
