"""Stacks as a tree, downwards from the roots or upwards from one function. Nothing here recurses: stacks are deep."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from pgdrill.stacks.profile import Stack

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


def call_tree(stacks: Mapping[Stack, float]) -> Node:
    """The node returned is TOP, which stands above the first frame of every stack."""
    top = Node(TOP)
    for stack, weight in stacks.items():
        node = top
        node.total += weight
        for name in stack:
            child = node.children.get(name)
            if child is None:
                child = node.children[name] = Node(name)
            node = child
            node.total += weight
        node.own += weight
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
