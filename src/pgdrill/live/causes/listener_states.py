"""Why a listener of a live server is late, if it is. Each listener has one state."""

from typing import Literal

from pgdrill.instruments.waits.readings import BLOCKED
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.evidence import LiveEvidence

State = Literal["stalled", "slow", "busy", "prompt"]

_STALLED_SECONDS = 60  # in one statement, or blocked with only SQL to show progress
_QUIET_SECONDS = 8  # without progress, when that can be seen at once
_BLOCKED_SHARE, _BLOCKED_LOOKS = 0.1, 3
_BUSY_SECONDS = 1


def in_state(live: LiveEvidence, state: State) -> list[SessionHistory]:
    found = [one for one in live.sessions.values() if one.listening and state_of(one, live) == state]
    return sorted(found, key=lambda one: -(one.stuck.seconds if one.stuck else one.late_seconds or 0))


def state_of(one: SessionHistory, live: LiveEvidence) -> State:
    stuck = one.stuck
    if stuck and stuck.event == BLOCKED:
        closely = one.deliveries is not None or one.late_seconds is not None
        patience = min(_QUIET_SECONDS, live.seconds / 3) if closely else _STALLED_SECONDS
        return "slow" if one.advanced and (live.view.end or 0) - one.advanced < patience else "stalled"
    if stuck and not one.tallies["lock_waits"]:
        forgotten = stuck.state.startswith("idle")
        if stuck.seconds >= _STALLED_SECONDS or (forgotten and not one.tallies["transactions_ended"]):
            return "stalled"
    if one.events[BLOCKED] >= max(_BLOCKED_LOOKS, _BLOCKED_SHARE * live.view.looks):
        return "slow"
    queued = 2 * one.tallies["lock_waits"] > one.events.total()  # then it is the commit lock's victim
    longest = max(one.longest_transaction, stuck.seconds if stuck else 0)
    return "busy" if longest >= _BUSY_SECONDS and not queued else "prompt"


def is_kept_waiting(one: SessionHistory, live: LiveEvidence) -> bool:
    """Whether there were notifications for it to be late with."""
    if one.late_seconds is not None:
        return one.late_seconds >= _BUSY_SECONDS / 2
    queue, counted = live.view.queue, [c.load.notifications for c in live.captures if c.load]
    if any(count is not None for count in counted):
        return any(counted)
    return bool(queue and queue.peak) or any(other.notifies is not None for other in live.sessions.values())
