"""The notification queue of a live server is growing, or is already half full."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding, Severity
from pgdrill.live.activity.queue import Queue, queue_percent
from pgdrill.live.causes import listeners_in, queue_holders
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, listened_channels, name_sessions
from pgdrill.system.durations import rough_duration

RANK = 80
_CRITICAL_USAGE = 0.5  # from here on PostgreSQL itself warns
_HOUR, _DAY = 3600, 86400
_COST = "Once it is full, every commit that notifies fails. It keeps whatever its slowest listener has not read."


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    queue = live.view.queue
    if not queue or not (queue.growth or queue.last >= _CRITICAL_USAGE):
        return None
    problem, seconds_left = f"The notification queue is {queue_percent(queue.last)} full", queue.seconds_to_full
    if queue.growth and seconds_left:
        problem += f", and rising. At that rate it is full in about {rough_duration(seconds_left)}"
    sessions = queue_holders(live)
    # A listener that is busy, or has only just stopped, may yet read all that it holds back.
    may_pass = listeners_in("busy", live) or listeners_in("just stopped", live)
    severity: Severity = "info"
    if queue.last >= _CRITICAL_USAGE or (seconds_left < _HOUR and queue.held_back):
        severity = "critical"
    elif seconds_left < _DAY and (sessions or (queue.held_back and not may_pass)):
        severity = "warning"
    fix = f"That is {name_sessions(sessions)}:" if sessions else "Find that session, and"
    fix += " end its transaction or have its client read."
    finding = make_finding("queue-filling", severity, f"{problem}. {_COST}", fix)
    return attribute(finding, (_start(queue, live), live.view.end), sessions, listened_channels(sessions))


def _start(queue: Queue, live: LiveEvidence) -> float | None:
    """The queue is not read with every sample, so a rise from its first reading may be as old as any sample."""
    first_read, _ = live.view.timeline.queue_usage[0]
    return queue.rising_since if queue.rising_since and queue.rising_since > first_read else live.view.start
