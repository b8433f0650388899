"""Listeners do not keep up."""

from pgdrill.instruments.findings import QUEUE_KEEPS_UNREAD, make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.readings import BLOCKED
from pgdrill.live.causes.listener_states import in_state
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, backlog, heard_channels, on_channels, parties

RANK = 70


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    if not (guilty := in_state(live, "slow")):
        return None
    worst, channels = guilty[0], heard_channels(guilty)
    late = f", and its place in the queue was up to {worst.late_seconds:,.0f} s old" if worst.late_seconds else ""
    finding = make_finding(
        "slow-listener",
        "warning",
        f"A listener reads, but more slowly than notifications arrive{on_channels(channels)}: {parties(guilty)}. "
        f"It was waiting for its client in {worst.events[BLOCKED] / live.view.looks:.0%} of samples{backlog(worst)}"
        f"{late}. {QUEUE_KEEPS_UNREAD}",
        "Have the client read at once and hand the work to a queue of its own, or send it less.",
    )
    return attribute(finding, (worst.blocked_from, worst.last), guilty, channels)
