"""A listener runs transactions of its own, and is sent nothing during them."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.causes import had_unread, listeners_in
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, listened_channels, name_sessions, on_channels
from pgdrill.system.durations import duration

RANK = 15
_FIX = "Give LISTEN a connection of its own, and run queries on another."


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    sessions = [session for session in listeners_in("busy", live) if had_unread(session, live)]
    if not sessions:
        return None
    longest = max(max(session.longest_transaction, session.stuck_seconds) for session in sessions)
    channels = listened_channels(sessions)
    problem = (
        f"A listener{on_channels(channels)} runs transactions of {duration(longest, 1)} or more: "
        f"{name_sessions(sessions)}. PostgreSQL delivers only between a session's transactions, so its notifications "
        "are that late."
    )
    # A listener that was sent nothing between its transactions has no notifications to be late with.
    is_harmful = any(session.deliveries != 0 or not session.transactions_ended for session in sessions)
    finding = make_finding("busy-listener", "warning" if is_harmful else "info", problem, _FIX)
    start = min(session.busy_from or live.view.start or 0 for session in sessions)
    return attribute(finding, (start, max(session.last_seen for session in sessions)), sessions, channels)
