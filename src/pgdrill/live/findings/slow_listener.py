"""Listeners do not keep up."""

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Finding, Result
from pgdrill.live.evidence.listener_states import in_state
from pgdrill.live.evidence.sessions import BLOCKED
from pgdrill.live.evidence.view import Observed
from pgdrill.live.wording import backlog, finding, heard_channels, on_channels, parties

RANK = 70
_KEPT = "The queue keeps whatever its slowest listener has not read."
_BLOCKED = 0.5  # sessions, on average
_BACKLOG = 0.05
_DRAIN_SECONDS = 0.25


def find(result: Result, evidence: Evidence) -> Finding | None:
    if evidence.live:
        return _on_a_live_server(evidence.live)
    facts = []
    events = result.waits.events or []
    blocked = sum(one.sessions for one in events if (one.role, one.event) == ("listener", BLOCKED))
    if blocked >= _BLOCKED:
        facts.append(f"on average, {blocked:.1f} of them were blocked writing to a client that was not reading")
    delivery = result.delivery
    late = (delivery.backlog or 0) / (delivery.received or 1)
    if late >= _BACKLOG and (delivery.drain_seconds or 0) >= _DRAIN_SECONDS:
        facts.append(f"{late:.0%} of notifications arrived after the load ended, up to {delivery.drain_seconds:.1f} s")
    if not facts:
        return None
    fix = "Have clients read as soon as data arrives, and leave listeners enough CPU."
    return finding("slow-listener", "warning", f"Listeners fall behind: {'; '.join(facts)}. {_KEPT}", fix)


def _on_a_live_server(live: Observed) -> Finding | None:
    if not (guilty := in_state(live, "slow")):
        return None
    worst, channels = guilty[0], heard_channels(guilty)
    late = f", and its place in the queue was up to {worst.late_seconds:,.0f} s old" if worst.late_seconds else ""
    return finding(
        "slow-listener",
        "warning",
        f"A listener reads, but more slowly than notifications arrive{on_channels(channels)}: {parties(guilty)}. "
        f"It was waiting for its client in {worst.events[BLOCKED] / live.view.looks:.0%} of samples{backlog(worst)}"
        f"{late}. {_KEPT}",
        "Have the client read at once and hand the work to a queue of its own, or send it less.",
        when=(worst.blocked_from, worst.last),
        sessions=guilty,
        channels=channels,
    )
