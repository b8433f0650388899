"""Decide whether a point's timing stands, or has to be taken again."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from pgdrill.host.usage import UsageMeter
from pgdrill.runs.busy_host import MOST_TAKEN, describe_usage, is_busy
from pgdrill.runs.schema import HostUsage
from pgdrill.system.progress import say, warn

_MOST_RETAKES = 2
_WAIT_SECONDS = 10
_SAMPLE_SECONDS = 0.5


class Retake(Exception):
    """The point has to be measured again, on the same servers."""


@dataclass
class Retakes:
    """What a run has learnt from the measurements that it threw away."""

    allow_busy: bool
    long_turns: dict[str, str] = field(default_factory=dict)
    """Why a point needs long turns, by the point's label."""
    _busy_in_a_row: int = 0

    def check_host(self, usage: HostUsage | None) -> None:
        """Raises Retake if the host was busy, unless it has stayed so. The block then records that it was."""
        if self.allow_busy or not (usage and is_busy(usage)):
            self._busy_in_a_row = 0
            return
        self._busy_in_a_row += 1
        if self._busy_in_a_row <= _MOST_RETAKES:
            say(f"The host is busy: {describe_usage(usage)}. This block is taken again.")
            _wait_for_quiet()
            raise Retake
        if self._busy_in_a_row == _MOST_RETAKES + 1:
            warn(f"the host stays busy: {describe_usage(usage)}. No verdict will rest on the blocks taken meanwhile")

    def check_pauses(self, point: str, reasons: Sequence[str]) -> None:
        """Raises Retake if any build's load has a reason to take long turns, and the point did not take them."""
        reason = next(filter(None, reasons), "")
        if reason and point not in self.long_turns:
            self.long_turns[point] = reason
            say(f"{point} takes long turns from here on, because {reason}.")
            raise Retake


def _wait_for_quiet() -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        meter = UsageMeter()
        time.sleep(_SAMPLE_SECONDS)
        usage = meter.read()
        if not usage or usage.other_programs <= MOST_TAKEN * usage.capacity:
            return
