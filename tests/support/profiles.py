"""Small profiles for the tests of readers and views."""

import math

from pgdrill.profiles.profile import NANOSECONDS, Profile
from support.programs import FIXTURES

STACKS = FIXTURES / "stacks"
SAMPLE_NS = 1_000_000
HOSTILE = [
    "</script><script>alert(1)</script>",
    "a<b>&c",
    "=cmd()",
    "x\\')+alert(1)//",
    'q"onclick="alert(1)',
    "]]>",
    "bell\x07\x1b[31m",
    "ends in 12",
    "größe" * 40,
    "bad\udcff",
    "a|b`c",
]


def sampled(counts, transactions=None, name="test"):
    """Make a CPU profile from {"comm;root;leaf": samples}. With 1,000 transactions, a sample is 1 us of each."""
    stacks = {tuple(stack.split(";")): count * SAMPLE_NS for stack, count in counts.items() if count}
    return Profile(stacks, NANOSECONDS, sum(counts.values()), labelled=True, name=name, transactions=transactions)


def perf_sample(frames, comm="postgres", fields="  3101 [000]   610.000100:       1000 cpu-clock: "):
    """Return one sample as `perf script` prints it. `frames` are `symbol+offset (file)`, leaf first."""
    return "".join([comm, fields, "\n", *(f"\t{0x4000 + i:16x} {frame}\n" for i, frame in enumerate(frames)), "\n"])


def sampling_noise(samples):
    """Return the fraction by which the CPU time of so many samples may be off: 5% and four sigmas."""
    return 0.05 + 4 / math.sqrt(samples)


def folded_weight(path, *frames):
    """Return the weight of a folded file's stacks that hold these frames, in this order."""
    total = 0
    for line in path.read_text().splitlines():
        stack, weight = line.rsplit(" ", 1)
        remaining = iter(stack.split(";"))
        if all(any(name in frame for frame in remaining) for name in frames):
            total += float(weight)
    return total
