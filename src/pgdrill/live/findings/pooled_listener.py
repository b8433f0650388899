"""A backend that listens serves changing clients, so the one that asked does not get its notifications."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, join_quoted, listened_channels, name_sessions, on_channels

RANK = 12
_MIN_STATEMENTS = 3
_FIX = "LISTEN on a connection that goes straight to PostgreSQL, or through a pool in session mode."


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    working = [session for session in live.listeners if session.statements >= _MIN_STATEMENTS]
    if sessions := [session for session in working if session.was_renamed]:
        names = join_quoted(dict.fromkeys(name for session in sessions for name in session.applications))
        sign = f"changed its application's name while it listened (seen: {names}), as a pooled connection does"
    elif sessions := [session for session in working if session.pooler]:
        sign = f"belongs to {sessions[0].pooler} and runs other statements. "
        sign += "Unless that pool is in session mode, they are other clients'"
    else:
        return None
    channels = listened_channels(sessions)
    problem = (
        f"A backend that listens{on_channels(channels)}, {name_sessions(sessions)}, {sign}. LISTEN stays with "
        "the backend, so its notifications go to whichever client has it at the moment, or to nobody."
    )
    span = min(session.first_seen for session in sessions), max(session.last_seen for session in sessions)
    return attribute(make_finding("pooled-listener", "warning", problem, _FIX), span, sessions, channels)
