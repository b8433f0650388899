"""The notification queue of a live server is growing, or is already half full."""

from datetime import timedelta

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding, Severity
from pgdrill.live.causes.listener_states import state_of
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, heard_channels, parties

RANK = 80
_ALARMING = 0.5  # from here on PostgreSQL itself warns
_HOUR, _DAY = 3600, 86400


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    if not ((queue := live.view.queue) and (queue.growth or queue.last >= _ALARMING)):
        return None
    problem, left = f"The notification queue is {queue.last:.4%} full", queue.seconds_to_full
    if left is not None:
        problem += f", up from {queue.first:.4%} in {queue.seconds:.0f} s. At that rate it is full in about "
        problem += str(timedelta(seconds=round(left)))
    states = {pid: state_of(one, live) for pid, one in live.sessions.items() if one.listening}
    guilty = [live.sessions[pid] for pid, state in states.items() if state in ("stalled", "slow")]
    severity: Severity = "info"
    if queue.last >= _ALARMING or (left is not None and left < _HOUR and queue.held_back):
        severity = "critical"
    elif left is not None and left < _DAY and (guilty or (queue.held_back and "busy" not in states.values())):
        severity = "warning"
    fix = f"That is {parties(guilty)}:" if guilty else "Find that session, and"
    finding = make_finding(
        "queue-filling",
        severity,
        f"{problem}. Once it is full, every commit that notifies fails. It keeps whatever its slowest listener has not "
        "read.",
        f"{fix} end its transaction or have its client read.",
    )
    return attribute(finding, live.span, guilty, heard_channels(guilty))
