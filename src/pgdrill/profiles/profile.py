"""The one profile model: weighted stacks, and what a weight means."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pgdrill.errors import PgdrillError

Stack = tuple[str, ...]  # function names, root first
IsIdle = Callable[[Stack], bool]  # tells whether an off-CPU stack is that of a process with nothing to do

KERNEL = "_[k]"  # the suffix of a kernel frame, as FlameGraph writes it
UNKNOWN = "[unknown]"

NANOSECONDS = "ns"
SAMPLES = "samples"
COUNTS = "counts"  # the unit of a file that does not say what it counts
NANOSECONDS_IN = {NANOSECONDS: 1, "us": 1000, "ms": 1_000_000, "s": 1_000_000_000}  # the units of time
_TIME_SPELLINGS = {
    NANOSECONDS: ("nsec", "nanosecond"),
    "us": ("µs", "μs", "usec", "microsecond"),
    "ms": ("msec", "millisecond"),
    "s": ("sec", "second"),
}

MAX_DEPTH = 20_000
MAX_LINE_BYTES = 8 << 20
MAX_STACKS = 1_000_000
MAX_FRAMES = 100_000_000  # in all stacks together, for the formats in which a small file can describe that many


class Divisor(NamedTuple):
    amount: float
    label: str  # such as "transaction" or "second"


class Part(NamedTuple):
    """What one block added to a profile."""

    stacks: dict[Stack, float]
    scale: float  # the factor that scales this block's weights up to a whole profile of such blocks


@dataclass
class Profile:
    stacks: dict[Stack, float]
    unit: str  # SAMPLES, COUNTS, a key of NANOSECONDS_IN, or the name of what was counted.
    samples: int | None = None  # the number behind the weights; None if unknown, or if nothing was sampled
    labelled: bool = False  # whether each stack is known to start with a command's name or a role, not a function
    kernel_inferred: bool = False  # whether the reader added the kernel's marks, which the input did not have
    name: str = ""
    single_program: bool = False  # whether every stack is known to come from the program under study
    off_cpu: bool = False
    under_lock: bool = False  # whether this is the time of a lock's holder, on a CPU or not, and of its hand-offs
    per: Divisor | None = None
    transactions: float | None = None
    run: str | None = None  # the run in which this was measured in turns with other builds, which share its drift
    blocks: dict[int, Part] = field(default_factory=dict)  # by block number, if taken in several blocks
    source: dict[str, dict[int, str]] = field(default_factory=dict)  # the text around sampled lines, by file and line
    assumed_sample_weight: float = 0  # where `samples` is unknown, what a diff takes one to weigh; 0 if nothing tells
    sample_type: str = ""  # pprof's name for what was measured, such as "inuse_space"
    notes: list[str] = field(default_factory=list)  # caveats for a reader of the numbers
    problems: list[str] = field(default_factory=list)  # what the reader had to leave out, in sentences

    @property
    def total(self) -> float:
        return sum(self.stacks.values())

    @property
    def counted_samples(self) -> int | None:
        """The number of samples to show. Under the lock, `samples` only sizes the noise, and nobody took that many."""
        return None if self.under_lock else self.samples

    @property
    def qualifier(self) -> str:
        """Words that tell this profile from one of CPU time, or else an empty string."""
        if self.under_lock:
            return "under the commit lock"
        return "off the CPU" if self.off_cpu else ""

    @property
    def sample_weight(self) -> float:
        """The weight of one sample, or 0 if that is unknown or every event was counted."""
        total = self.total
        is_exact = total == self.samples and self.unit != SAMPLES
        return total / self.samples if self.samples and not is_exact else 0


class BadProfile(PgdrillError):
    """The input cannot be used. The message continues a sentence that starts with the input's name."""


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise BadProfile(f"has a stack deeper than the limit of {MAX_DEPTH:,} frames")


def check_size(distinct_stacks: int) -> None:
    if distinct_stacks > MAX_STACKS:
        raise BadProfile(f"has more than the limit of {MAX_STACKS:,} distinct stacks: record less, or filter it first")


def check_frames(frames: int) -> None:
    if frames > MAX_FRAMES:
        raise BadProfile(f"has stacks with more than the limit of {MAX_FRAMES:,} frames in all")


def time_unit(word: str) -> str | None:
    """Return the key of NANOSECONDS_IN that a word such as "microseconds" stands for, if it is a unit of time."""
    spellings = {word.lower(), word.lower().removesuffix("s")}
    return next((unit for unit, others in _TIME_SPELLINGS.items() if spellings & {unit, *others}), None)


def sum_by_stack(weights: Iterable[tuple[Stack, float]]) -> dict[Stack, float]:
    stacks: dict[Stack, float] = defaultdict(int)
    for stack, weight in weights:
        stacks[stack] += weight
    return dict(stacks)


def map_stacks(stacks: dict[Stack, float], change: Callable[[Stack], Stack]) -> dict[Stack, float]:
    """Change each stack, and add up the weights of those that become equal."""
    return sum_by_stack(zip(map(change, stacks), stacks.values(), strict=True))


def map_profile(profile: Profile, change: Callable[[Stack], Stack]) -> Profile:
    """Change each stack of a profile and of its blocks."""
    blocks = {number: Part(map_stacks(part.stacks, change), part.scale) for number, part in profile.blocks.items()}
    return replace(profile, stacks=map_stacks(profile.stacks, change), blocks=blocks)


def without_kernel(stack: Stack, keep: int) -> Stack:
    """Drop the kernel frames at the leaf end. The first `keep` frames stay, whatever they are."""
    end = len(stack)
    while end > keep and stack[end - 1].endswith(KERNEL):
        end -= 1
    return stack[:end]


def is_unnamed(frame: str) -> bool:
    """Tell whether a frame is `[unknown]`, `[file]` or a bare address."""
    name = frame.removesuffix(KERNEL)
    return (name.startswith("[") and name.endswith("]")) or name.startswith("0x")


def without_idle(stacks: dict[Stack, float], is_idle: IsIdle) -> dict[Stack, float]:
    return {stack: weight for stack, weight in stacks.items() if not is_idle(stack)}


def never_idle(stack: Stack) -> bool:
    return False
