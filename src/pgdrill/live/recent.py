"""The part of its history that a watch judges."""

from collections.abc import Sequence

from pgdrill.runs.schema import Capture

HISTORY_PASS = "history"
RECENT_SECONDS, KEPT_SECONDS = 12, 72
GRADUAL_FINDINGS = ("listener-leak", "listener-flapping")  # These may show only in all that is kept.


def last_windows(windows: Sequence[Capture], seconds: float) -> list[Capture]:
    """Return the windows that ended within so many seconds of the last one's end."""
    return [window for window in windows if 0 <= (windows[-1].end or 0) - (window.end or 0) < seconds]
