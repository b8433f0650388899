"""When to trace, and for how long. Tracers run for a small part of each round; the rest is watched untraced."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pgdrill.instruments.registry import parse_passes

LIGHT_PASSES = ("timing", "profile", "signals")

_ROUND_SECONDS = 60
_MOST_ROUNDS = 8
_MOST_UNTRACED_WINDOWS = 100
_MOST_LOOKS = 7200  # two a second for an hour
_SHORTEST_WINDOW = 0.3
_LONGEST_WINDOW = 5
_ENOUGH_NOTIFIES = 100
_OVERTIME = 60


@dataclass(frozen=True)
class Schedule:
    """However long the run is, the number of windows and of looks is bounded, and so are memory and disk."""

    seconds: float

    @property
    def rounds(self) -> int:
        return max(1, min(math.floor(self.seconds / _ROUND_SECONDS), _MOST_ROUNDS))

    @property
    def look_interval(self) -> float:
        return max(min(0.25, self.seconds / 40), self.seconds / _MOST_LOOKS)

    @property
    def queue_interval(self) -> float:
        """Reading the queue's use takes its lock, and a trend needs only a dozen readings."""
        return min(1, self.seconds / 12)

    def limit(self, passes: Sequence[str]) -> float:
        """No tracer is started after this many seconds, however slowly the host lets pgdrill run."""
        return self.seconds + _OVERTIME * (1 + len(set(passes) - set(LIGHT_PASSES)))

    def traced(self, usual: float, rate: float) -> float:
        """A traced window's length. Where NOTIFY is rare, tracing costs little, and takes longer to see enough."""
        wanted = _ENOUGH_NOTIFIES / rate if rate else math.inf
        return max(min(max(usual, wanted), self.seconds / 6, _LONGEST_WINDOW), _SHORTEST_WINDOW)

    def untraced(self, left: float) -> list[float]:
        """Windows that fill what is left of a round. Even when tracing has used it up, there is one."""
        left = max(left, min(self.seconds / 3, 1))
        count = math.ceil(left / max(5, self.seconds / _MOST_UNTRACED_WINDOWS))
        return [left / count] * count


def choose_passes(text: str | None) -> Sequence[str]:
    """`timing` is always among them, since the time between traced windows is watched anyway."""
    if text is None:
        return LIGHT_PASSES
    return parse_passes(f"timing,{text}")
