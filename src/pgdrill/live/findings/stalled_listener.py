"""A listener of a live server does not read the queue at all: it is in a transaction, or blocked on its client."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding, Severity
from pgdrill.instruments.waits.readings import BLOCKED
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.causes.listener_states import in_state, is_kept_waiting, state_of
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import application, attribute, backlog, heard_channels, some
from pgdrill.postgres.versions import TRANSACTION_TIMEOUT_FROM

RANK = 10
_CRITICAL_SECONDS = 300
_FEW_STATEMENTS = 2  # A session that has run more while it was watched keeps working within its transaction.


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    queue = live.view.queue
    if guilty := in_state(live, "stalled"):
        problem = f"{'A listener is' if len(guilty) == 1 else 'Listeners are'} stalled: {_named(guilty)}."
        harm = any(is_kept_waiting(one, live) or _blocked(one) for one in guilty)
    elif harm := bool(queue and queue.held_back and not (in_state(live, "slow") or in_state(live, "busy"))):
        unknown = (one for one in live.sessions.values() if one.stuck and one.listening is None)
        guilty = [one for one in unknown if state_of(one, live) == "stalled"]
        problem = (
            f"A listener holds the queue back. It may be: {_named(guilty)}. Whether a session listens can be seen only "
            "from the server's host."
        )
    if not guilty:
        return None
    seconds = max(one.stuck.seconds for one in guilty if one.stuck)
    severity: Severity = "info" if not harm else "critical" if seconds >= _CRITICAL_SECONDS else "warning"
    fixes = ", or ".join(dict.fromkeys(_fix(session, live.build.major) for session in guilty))
    finding = make_finding(
        "stalled-listener",
        severity,
        f"{problem} Such a listener gets no notification, and the queue keeps all that it has not read.",
        f"{fixes[0].upper()}{fixes[1:]}. As a last resort, use pg_terminate_backend().",
    )
    return attribute(
        finding, (live.view.end and live.view.end - seconds, live.view.end), guilty, heard_channels(guilty)
    )


def _fix(session: SessionHistory, major: int) -> str:
    """Each timeout ends only one kind of long transaction."""
    assert session.stuck
    if _blocked(session):
        return "have its client read from the connection"
    if session.tallies["statements"] > _FEW_STATEMENTS:
        timeout = ", and set transaction_timeout" if major >= TRANSACTION_TIMEOUT_FROM else ""
        return f"give LISTEN a connection of its own, or have its transaction commit more often{timeout}"
    if session.stuck.state.startswith("idle"):
        return "end its transaction, and set idle_in_transaction_session_timeout"
    return (
        "cancel its statement with pg_cancel_backend(), set statement_timeout, and give LISTEN a connection of its own"
    )


def _blocked(one: SessionHistory) -> bool:
    return bool(one.stuck and one.stuck.event == BLOCKED)


def _named(sessions: list[SessionHistory]) -> str:
    return some([_plight(one) for one in sessions], "; ")


def _plight(one: SessionHistory) -> str:
    assert one.stuck
    if _blocked(one):
        plight = f"blocked on its client for at least {one.stuck.seconds:,.0f} s"
    else:
        plight = f"in a transaction for {one.stuck.seconds:,.0f} s ({one.stuck.state})"
    whose = f", of {application(one.who)}" if application(one.who) else ""
    return f"pid {one.who.pid}, {plight}{backlog(one)}{whose}"
