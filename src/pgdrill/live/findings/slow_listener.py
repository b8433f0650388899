"""Listeners do not keep up."""

from pgdrill.instruments.findings import QUEUE_KEEPS_UNREAD, make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.readings import BLOCKED
from pgdrill.live.causes import is_queue_full, listeners_in
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, backlog, listened_channels, name_sessions, on_channels
from pgdrill.system.durations import duration

RANK = 70
_FIX = "Have the client read at once and hand the work to a queue of its own, or send it less."


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    if not (sessions := listeners_in("slow", live)):
        return None
    worst, channels = sessions[0], listened_channels(sessions)
    late = ""
    if worst.late_seconds:
        late = f", and its place in the queue was up to {duration(worst.late_seconds, 1)} old"
    problem = (
        f"A listener reads, but more slowly than notifications arrive{on_channels(channels)}: "
        f"{name_sessions(sessions)}. It was waiting for its client in {worst.events[BLOCKED] / live.view.looks:.0%} "
        f"of samples{backlog(worst)}{late}. {QUEUE_KEEPS_UNREAD}"
    )
    finding = make_finding("slow-listener", "critical" if is_queue_full(live) else "warning", problem, _FIX)
    return attribute(finding, (worst.blocked_from, worst.last_seen), sessions, channels)
