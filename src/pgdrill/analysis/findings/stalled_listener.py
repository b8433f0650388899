"""A listener of a live server cannot read the queue: it is in a transaction, or blocked on its client."""

from collections.abc import Sequence

from pgdrill.analysis.evidence import Evidence
from pgdrill.analysis.live import live_view
from pgdrill.analysis.results import Result
from pgdrill.runs.schema import Notice, StuckSession

RANK = 10
_NAMED = 5
_ADVICE = (
    "Such a listener gets no notification, and the queue keeps all that it has not read. End its transaction or have "
    "its client read; as a last resort, use pg_terminate_backend()."
)


def find(result: Result, evidence: Evidence) -> Notice | None:
    live = live_view(evidence.run)
    if not live:
        return None
    if proved := [session for session in live.stuck if session.listening]:
        fact = f"{'A listener is' if len(proved) == 1 else 'Listeners are'} stalled: {_name(proved)}."
    elif live.queue and live.queue.held_back and (suspects := [s for s in live.stuck if s.listening is None]):
        fact = (
            f"A listener holds the queue back. It may be: {_name(suspects)}. Whether a session listens can be seen "
            "only by tracing, while somebody notifies."
        )
    else:
        return None
    return Notice("stalled-listener", f"{fact} {_ADVICE}")


def _name(sessions: Sequence[StuckSession]) -> str:
    named = [f"pid {session.pid}, {_plight(session)}" for session in sessions[:_NAMED]]
    return "; ".join(named + [f"and {len(sessions) - _NAMED} more"] * (len(sessions) > _NAMED))


def _plight(session: StuckSession) -> str:
    if session.event == "Client/ClientWrite":
        return f"blocked on its client for at least {session.seconds:,.0f} s"
    return f"in a transaction for {session.seconds:,.0f} s ({session.state})"
