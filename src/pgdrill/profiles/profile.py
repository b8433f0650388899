"""The one profile model: weighted stacks, and what a weight means."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from pgdrill.errors import PgdrillError

Stack = tuple[str, ...]
"""Function names, root first."""

KERNEL = "_[k]"
"""The suffix of a kernel frame, as FlameGraph writes it."""

UNKNOWN = "[unknown]"

NANOSECONDS = "ns"
SAMPLES = "samples"
COUNTS = "counts"
"""The unit of a file that does not say what it counts."""

MAX_DEPTH = 20_000
MAX_LINE_BYTES = 8 << 20
MAX_STACKS = 1_000_000


class Divisor(NamedTuple):
    amount: float
    label: str  # "NOTIFY", "transaction" or "second"


class Part(NamedTuple):
    """What one block added to a profile."""

    stacks: dict[Stack, float]
    scale: float
    """Its weights times this are those of the whole profile, had every block been like this one."""


@dataclass
class Profile:
    stacks: dict[Stack, float]
    unit: str
    """NANOSECONDS, SAMPLES, COUNTS, or the name of the event that was counted."""
    samples: int | None = None
    """How many samples make up the weights. None when that is not known, or nothing was sampled."""
    labelled: bool = False
    """Whether each stack is known to start with a command's name or a role, which is no function."""
    kernel_inferred: bool = False
    """Whether the reader added the kernel's marks, which the input did not have."""
    name: str = ""
    of_server: bool = False
    """Whether every stack is known to be PostgreSQL's."""
    off_cpu: bool = False
    per: Divisor | None = None
    transactions: float | None = None
    run: str | None = None
    """Names its run, if its total was measured there in turns with the other builds'. Then they share their drift."""
    blocks: dict[int, Part] = field(default_factory=dict)
    """Where it was taken in several."""
    source: dict[str, dict[int, str]] = field(default_factory=dict)
    """For stacks with lines: the text near those, by file and number."""
    notes: list[str] = field(default_factory=list)
    """What to know when reading its numbers."""
    problems: list[str] = field(default_factory=list)
    """What the reader had to leave out, in sentences."""

    @property
    def total(self) -> float:
        return sum(self.stacks.values())


class BadProfile(PgdrillError):
    """The input cannot be used. The message continues a sentence that starts with its name."""


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise BadProfile(f"has a stack deeper than the limit of {MAX_DEPTH:,} frames")


def check_size(distinct_stacks: int) -> None:
    if distinct_stacks > MAX_STACKS:
        raise BadProfile(f"has more than the limit of {MAX_STACKS:,} distinct stacks: record less, or filter it first")


def without_kernel(stack: Stack, keep: int) -> Stack:
    """The first `keep` frames stay, whatever they are."""
    end = len(stack)
    while end > keep and stack[end - 1].endswith(KERNEL):
        end -= 1
    return stack[:end]


def is_unnamed(frame: str) -> bool:
    """Whether a frame is `[unknown]`, `[file]` or a bare address."""
    name = frame.removesuffix(KERNEL)
    return (name.startswith("[") and name.endswith("]")) or name.startswith("0x")


IsIdle = Callable[[Stack], bool]
"""Tells whether an off-CPU stack is that of a process with nothing to do."""


def busy(stacks: dict[Stack, float], is_idle: IsIdle) -> dict[Stack, float]:
    """Leave out the idle stacks. They fill the window, so their time per transaction only mirrors the throughput."""
    return {stack: weight for stack, weight in stacks.items() if not is_idle(stack)}


def never_idle(stack: Stack) -> bool:
    return False
