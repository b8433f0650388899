"""Stacks by pid, saved as folded stacks by role."""

from collections import Counter
from collections.abc import Iterable

from pgdrill.capture.recorder import Recording
from pgdrill.profiles.profile import Stack
from pgdrill.profiles.readers.folded import write_folded


def save_folded(recording: Recording, kind: str, stacks: Iterable[tuple[int, Stack, int]]) -> str:
    """Takes (pid, stack, nanoseconds), and returns the file's path within the run folder."""
    by_role: Counter[Stack] = Counter()
    for pid, stack, nanoseconds in stacks:
        by_role[(recording.role(pid), *stack)] += nanoseconds
    return recording.writer.save(f"stacks/{recording.name}.{kind}.folded", write_folded(+by_role))
