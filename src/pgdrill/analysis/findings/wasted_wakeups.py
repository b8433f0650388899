"""Listeners are woken for notifications on channels that they do not listen to."""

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
    upgrade = f" PostgreSQL {_TARGETED_FROM} wakes only a channel's own listeners, which would help this load."
    return Notice(
        "wasted-wakeups",
        f"{wasted / wakeups:.0%} of listeners' wake-ups were wasted: {wasted:,.1f} times per NOTIFY, a listener woke "
        "and had nothing to deliver. Let a few sessions listen to many channels and pass the messages on."
        + (upgrade if major < _TARGETED_FROM else ""),
    )
