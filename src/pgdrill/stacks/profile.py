"""The one profile model: weighted stacks, and what a weight means."""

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


class Divisor(NamedTuple):
    amount: float
    label: str  # "NOTIFY", "transaction" or "second"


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
    transactions: int | None = None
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
