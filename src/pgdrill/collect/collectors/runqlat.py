"""How long the server's processes wait for a CPU: bcc's runqlat."""

import re
from collections import Counter
from collections.abc import Container

from pgdrill.collect.collectors.bcc import BccCollector
from pgdrill.runs.schema import Histogram, RunQueue

_SECTION = re.compile(r"^pid = (\d+) .*\n(?:(?!pid = ).*\n?)*", re.MULTILINE)
_BUCKET = re.compile(r"^ *(\d+) -> (\d+) *: (\d+)", re.MULTILINE)


class Runqlat(BccCollector):
    tags = ("run-queue",)
    tool = "runqlat"
    options = ("--pids",)

    def interpret(self, output: str) -> None:
        kept = sections_of(output, {*self.recording.roles, *self.target.pids()})
        self.recording.save_raw("runqlat.txt", kept)
        self.recording.capture.readings.append(RunQueue(delay=add_up(kept)))


def sections_of(output: str, pids: Container[int]) -> str:
    """Its cgroup filter tests the process that wakes another, so clients that the server woke are listed too."""
    return "".join(section[0] for section in _SECTION.finditer(output) if int(section[1]) in pids)


def add_up(output: str) -> Histogram:
    counts: Counter[tuple[int, int]] = Counter()
    for low, high, count in _BUCKET.findall(output):
        counts[int(low), int(high) + 1] += int(count)
    return Histogram([(low, high, count) for (low, high), count in sorted(counts.items()) if count])
