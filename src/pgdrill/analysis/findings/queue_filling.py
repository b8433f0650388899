"""The notification queue of a live server is growing, or is already half full."""

from datetime import timedelta

from pgdrill.analysis.evidence import Evidence
from pgdrill.analysis.live import live_view
from pgdrill.analysis.results import Result
from pgdrill.runs.schema import Notice

RANK = 20
_ALARMING = 0.5  # from here on PostgreSQL itself warns


def find(result: Result, evidence: Evidence) -> Notice | None:
    live = live_view(evidence.run)
    queue = live.queue if live else None
    if not queue or not (queue.growth or queue.last >= _ALARMING):
        return None
    fact = f"The notification queue is {queue.last:.4%} full"
    if queue.seconds_to_full is not None:
        left = timedelta(seconds=round(queue.seconds_to_full))
        fact += f", up from {queue.first:.4%} in {queue.seconds:.0f} s. At that rate it is full in about {left}"
    return Notice(
        "queue-filling",
        f"{fact}. Once it is full, every commit that notifies fails. It keeps whatever its slowest listener has not "
        "read: find that session, and end its transaction or have its client read.",
    )
