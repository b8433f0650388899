"""A listener runs transactions of its own, and is sent nothing during them."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.causes.listener_states import in_state, is_kept_waiting
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, heard_channels, on_channels, parties

RANK = 15


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    if not (guilty := [one for one in in_state(live, "busy") if is_kept_waiting(one, live)]):
        return None
    longest = max(max(one.longest_transaction, one.stuck.seconds if one.stuck else 0) for one in guilty)
    channels = heard_channels(guilty)
    # One that was sent nothing between its transactions has no traffic of its own to be late with.
    harm = any(one.deliveries != 0 or not one.tallies["transactions_ended"] for one in guilty)
    finding = make_finding(
        "busy-listener",
        "warning" if harm else "info",
        f"A listener{on_channels(channels)} runs transactions of {longest:,.1f} s or more: {parties(guilty)}. "
        "PostgreSQL delivers only between a session's transactions, so its notifications are that late.",
        "Give LISTEN a connection of its own, and run queries on another.",
    )
    return attribute(
        finding,
        (min(one.busy_from or live.view.start or 0 for one in guilty), max(one.last for one in guilty)),
        guilty,
        channels,
    )
