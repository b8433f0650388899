"""A listener of a live server does not read the queue at all: it is in a transaction, or blocked on its client."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding, Severity
from pgdrill.live import fixes
from pgdrill.live.activity.sessions import MIN_STUCK_SECONDS, SessionHistory
from pgdrill.live.causes import had_unread, is_queue_full, listener_state, listeners_in
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import (
    attribute,
    backlog,
    join_names,
    listened_channels,
    name_application,
    name_sessions,
    on_channels,
)
from pgdrill.postgres.versions import TRANSACTION_TIMEOUT_FROM
from pgdrill.system.durations import duration

RANK = 10
_CRITICAL_SECONDS = 300
_FEW_STATEMENTS = 2  # A session that ran more while it was watched keeps working within its transaction.
_OWN_CONNECTION = "give LISTEN a connection of its own"


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    if sessions := listeners_in("stalled", live):
        problem = f"{'A listener is' if len(sessions) == 1 else 'Listeners are'} stalled: {_describe(sessions)}."
        is_harmful = any(had_unread(session, live) or session.is_blocked for session in sessions)
    elif sessions := _possible_listeners(live):
        problem = f"A listener holds the queue back. It may be: {_describe(sessions)}. "
        problem += "Whether a session listens can be seen only from the server's host."
        is_harmful = True
    else:
        return _ended_stall(live)
    problem += " Such a listener gets no notification, and the queue keeps all that it has not read."
    seconds, end = max(session.stuck_seconds for session in sessions), live.view.end
    severity: Severity = "critical" if seconds >= _CRITICAL_SECONDS or is_queue_full(live) else "warning"
    advice = ", or ".join(dict.fromkeys(_fix(session, live.build.major) for session in sessions))
    fix = f"{advice[0].upper()}{advice[1:]}. As a last resort, use pg_terminate_backend()."
    finding = make_finding("stalled-listener", severity if is_harmful else "info", problem, fix)
    sql = fixes.terminate(session for session in sessions if session.listening) if is_harmful else []
    return attribute(finding, (end - seconds if end else None, end), sessions, listened_channels(sessions), sql)


def _ended_stall(live: LiveEvidence) -> Finding | None:
    """Only a stall that was watched for long counts. A slow listener also makes no progress for a moment."""
    stalls = [
        (session, session.stall)
        for session in listeners_in("recovered", live)
        if session.stall and session.stall.end - session.first_seen >= MIN_STUCK_SECONDS and had_unread(session, live)
    ]
    if not stalls:
        return None
    sessions, stall = [session for session, _ in stalls], min(stall for _, stall in stalls)
    channels = listened_channels(sessions)
    state, fix = "idle in a transaction", f"Set idle_in_transaction_session_timeout, or {_OWN_CONNECTION}."
    if stall.is_blocked:
        state, fix = "blocked on its client", "Find out from its client's log why that stopped reading."
    problem = (
        f"A listener{on_channels(channels)} was stalled: {name_sessions(sessions)}. It was {state} for at least "
        f"{duration(stall.end - stall.start)}, and got no notification meanwhile. It has since caught up, or gone."
    )
    finding = make_finding("stalled-listener", "warning", problem, fix)
    return attribute(finding, (stall.start, stall.end), sessions, channels)


def _possible_listeners(live: LiveEvidence) -> list[SessionHistory]:
    """Return the stalled sessions that may be listening, if the queue is held back and no known listener does that."""
    if not (live.view.queue and live.view.queue.held_back) or listeners_in("slow", live) or listeners_in("busy", live):
        return []
    return [
        session
        for session in live.sessions.values()
        if session.listening is None and listener_state(session, live) == "stalled"
    ]


def _fix(session: SessionHistory, major: int) -> str:
    """Return advice that suits the session, since each timeout ends only one kind of long transaction."""
    if session.is_blocked:
        return "have its client read from the connection"
    if session.statements > _FEW_STATEMENTS:
        timeout = ", and set transaction_timeout" if major >= TRANSACTION_TIMEOUT_FROM else ""
        return f"{_OWN_CONNECTION}, or have its transaction commit more often{timeout}"
    if session.stuck and session.stuck.state.startswith("idle"):
        return "end its transaction, and set idle_in_transaction_session_timeout"
    return f"cancel its statement with pg_cancel_backend(), set statement_timeout, and {_OWN_CONNECTION}"


def _describe(sessions: list[SessionHistory]) -> str:
    phrases = []
    for session in sessions:
        assert session.stuck
        if session.is_blocked:
            phrase = f"blocked on its client for at least {duration(session.stuck.seconds)}{backlog(session)}"
        else:
            phrase = f"in a transaction for {duration(session.stuck.seconds)} ({session.stuck.state}){backlog(session)}"
        application = name_application(session.who, [session.who.port])
        phrase += f", listening{on_channels(session.listens_to)}" if session.listens_to else ""
        phrases.append(f"pid {session.who.pid}, {phrase}" + (f", of {application}" if application else ""))
    return join_names(phrases, "; ", "; and ")
