"""bcc's runqlat, kept beside pgdrill's own measure of run-queue delay.

Its cgroup filter tests the process that is running, not the one that waits. So it misses wake-ups by a client and
turns that follow another program's, and can then take a whole sleep for a wait.
"""

import re
from collections import Counter
from collections.abc import Container

from pgdrill.capture.bcc import BccCollector
from pgdrill.capture.recorder import Found
from pgdrill.runs.schema import Histogram, RunQueue

_SECTION = re.compile(r"^pid = (\d+) .*\n(?:(?!pid = ).*\n?)*", re.MULTILINE)
_BUCKET = re.compile(r"^ *(\d+) -> (\d+) *: (\d+)", re.MULTILINE)


class Runqlat(BccCollector):
    """It comes after RunQueueTimer in a window, and completes that reading."""

    tags = ("runqlat",)
    tool = "runqlat"
    options = ("--pids",)

    def interpret(self, output: str) -> Found:
        kept = sections_of(output, {*self.recording.roles, *self.target.pids()})
        self.recording.save_raw("runqlat.txt", kept)
        earlier = self.recording.capture.readings
        return [RunQueue(delay=one.delay, bcc_delay=add_up(kept)) for one in earlier if isinstance(one, RunQueue)]


def sections_of(output: str, pids: Container[int]) -> str:
    """Clients that the server woke are listed too, and must not reach the run folder."""
    return "".join(section[0] for section in _SECTION.finditer(output) if int(section[1]) in pids)


def add_up(output: str) -> Histogram:
    counts: Counter[tuple[int, int]] = Counter()
    for low, high, count in _BUCKET.findall(output):
        counts[int(low), int(high) + 1] += int(count)
    return Histogram([(low, high, count) for (low, high), count in sorted(counts.items()) if count])
