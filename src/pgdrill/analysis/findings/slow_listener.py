"""Listeners do not keep up."""

from pgdrill.analysis.evidence import Evidence
from pgdrill.analysis.results import Result
from pgdrill.runs.schema import Notice

RANK = 70
_BLOCKED = 0.5  # sessions, on average
_BACKLOG = 0.05
_DRAIN_SECONDS = 0.25


def find(result: Result, evidence: Evidence) -> Notice | None:
    facts = []
    events = result.waits.events or []
    blocked = sum(one.sessions for one in events if (one.role, one.event) == ("listener", "Client/ClientWrite"))
    if blocked >= _BLOCKED:
        facts.append(f"on average, {blocked:.1f} of them were blocked writing to a client that was not reading")
    delivery = result.delivery
    backlog = (delivery.backlog or 0) / (delivery.received or 1)
    if backlog >= _BACKLOG and (delivery.drain_seconds or 0) >= _DRAIN_SECONDS:
        facts.append(
            f"{backlog:.0%} of notifications arrived after the load ended, up to {delivery.drain_seconds:.1f} s"
        )
    if not facts:
        return None
    return Notice(
        "slow-listener",
        f"Listeners fall behind: {'; '.join(facts)}. The queue keeps whatever its slowest listener has not read. "
        "Have clients read as soon as data arrives, and leave listeners enough CPU.",
    )
