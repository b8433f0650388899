"""What a run folder stores of signals."""

from typing import Literal

from msgspec import Struct

from pgdrill.instruments.traffic.readings import Deliveries, Traffic
from pgdrill.runs.schema import Capture, Reading, Role

Cause = Literal["notify", "lock_handoff", "self", "other"]
CAUSES: tuple[Cause, ...] = ("notify", "lock_handoff", "self", "other")
_MIN_NOTIFICATIONS = 20  # This many cannot reach another session without a signal.


class SignalCount(Struct, kw_only=True):
    role: Role
    signal: str  # such as "SIGUSR1"
    count: int
    cause: Cause | None = None  # for kills only


class Signals(Reading, kw_only=True, tag="signals"):
    kills: list[SignalCount]  # by the sender's role
    delivered: list[SignalCount]  # by the receiver's role
    coalesced: list[SignalCount]  # the same signal was already pending; by the receiver's role
    handoffs_seen: bool = True  # If not, the kills that hand a lock over are among the `other` ones.
    commit_lock_handoffs: int | None = None  # those of the `lock_handoff` kills that were for the commit lock

    def event_count(self) -> int:
        return sum(signals.count for signals in [*self.kills, *self.delivered, *self.coalesced])

    def contradiction(self, capture: Capture) -> str | None:
        """A notification reaches another session only by a signal."""
        if not self.kills and _notifications_to_others(capture) >= _MIN_NOTIFICATIONS:
            return "notifications were delivered, yet no signal was counted"
        return None


def _notifications_to_others(capture: Capture) -> float:
    """Return how many of the window's notifications certainly reached a session other than their sender."""
    if capture.load and capture.load.delivery:
        return (capture.load.notifications or 0) if capture.load.delivery.expected else 0
    commits = {pid: count for traffic in capture.readings_of(Traffic) for pid, count in traffic.commits.items()}
    received = (item for deliveries in capture.readings_of(Deliveries) for item in deliveries.by_listener.items())
    return min(sum(count for pid, count in received if pid not in commits), sum(commits.values()))
