"""Stacks by pid, saved as folded stacks by role."""

from collections import Counter
from collections.abc import Iterable

from pgdrill.capture.recorder import ClosedWindow
from pgdrill.profiles.profile import Stack
from pgdrill.profiles.readers.folded import write_folded


def save_folded(window: ClosedWindow, kind: str, stacks: Iterable[tuple[int, Stack, int]]) -> str:
    """Takes (pid, stack, nanoseconds), and returns the file's path within the run folder."""
    by_role: Counter[Stack] = Counter()
    for pid, stack, nanoseconds in stacks:
        by_role[(window.role(pid), *stack)] += nanoseconds
    path = f"stacks/{window.name}.{kind}.folded"
    window.run.write(path, write_folded(+by_role))
    return path
