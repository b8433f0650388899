"""Listeners are woken for nothing: for other channels, or for what they have delivered already."""

from pgdrill.analysis.evidence import Evidence
from pgdrill.analysis.results import Result
from pgdrill.runs.schema import Notice

RANK = 50
_SHARE = 0.5
_FEWEST = 1  # for each NOTIFY
_TARGETED_FROM = 19


def find(result: Result, evidence: Evidence) -> Notice | None:
    wakeups, wasted = result.per_notify.wakeups, result.per_notify.wasted_wakeups
    if not wakeups or wasted is None or wasted < max(_FEWEST, _SHARE * wakeups):
        return None
    major = next(build.major for build in evidence.run.manifest.builds if build.name == result.build)
    upgrade = (
        f" PostgreSQL {_TARGETED_FROM} would help this load: it wakes only a channel's own listeners, and none that "
        "has a wake-up pending."
    )
    return Notice(
        "wasted-wakeups",
        f"{wasted / wakeups:.0%} of listeners' wake-ups were wasted: {wasted:,.1f} times per NOTIFY, a listener woke "
        "and had nothing to deliver. Either it listens to other channels, or an earlier wake-up had delivered the "
        "notification. Let a few sessions listen, and pass the messages on."
        + (upgrade if major < _TARGETED_FROM else ""),
    )
