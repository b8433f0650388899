"""What a run folder stores of a live server's notifications."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, field

from pgdrill.runs.schema import Extent, Limit, Reading

HERD_LISTENERS = 4  # the fewest of one channel whose statements are worth counting
FailureCause = Literal["payload", "channel", "queue"]  # in the order in which notifies.bt numbers them, from 1


class ChannelCount(Struct, array_like=True):
    pid: int  # 0 for a session that had gone before it could be sampled
    channel: str
    count: int


class FailedCalls(Struct, array_like=True):
    pid: int
    channel: str  # of a full queue, the transaction's last
    cause: FailureCause
    count: int


class Traffic(Reading, kw_only=True, tag="traffic"):
    """Calls of NOTIFY and LISTEN. Keys that are numbers are pids."""

    sent: list[ChannelCount]
    payload_bytes: dict[str, float]  # the mean, by channel
    commits: dict[int, int]  # those that notified
    largest: dict[int, int]  # the most calls in one transaction
    listens: dict[int, int]
    relistens: dict[int, int] | None = None  # those that were the first after an UNLISTEN
    cleared: list[int] = field(default_factory=list)  # the sessions that ran UNLISTEN *
    failed: list[FailedCalls] = field(default_factory=list)
    rolled_back: dict[int, int] = field(default_factory=dict)  # the transactions that such a failure ended

    def event_count(self) -> int:
        return sum(sent.count for sent in self.sent) + sum(self.commits.values())


class Deliveries(Reading, kw_only=True, tag="deliveries"):
    by_channel: dict[str, int]
    by_listener: dict[int, int]
    channels: dict[int, list[str]]  # some of each listener's channels

    def event_count(self) -> int:
        return sum(self.by_channel.values())


class Reaction(Struct, kw_only=True, omit_defaults=True):
    deliveries: int = 0
    statements: int = 0
    writes: int = 0  # commits that wrote anything
    seconds_since: float = 0  # from the server's latest delivery to each statement, summed
    cpu_seconds: float | None = None  # None if the backend came or went within the window


class Reactions(Reading, kw_only=True, tag="reactions"):
    """What each backend ran, and how soon after a delivery."""

    sessions: dict[int, Reaction]  # by pid
    chance_seconds: float  # the mean time since a delivery, at a random moment

    def limits(self, extent: Extent) -> Iterator[Limit]:
        yield "the mean seconds since a delivery", self.chance_seconds, extent.seconds
        for reaction in self.sessions.values():
            yield "one backend's seconds of CPU time", reaction.cpu_seconds or 0, extent.seconds

    def event_count(self) -> int:
        return sum(reaction.deliveries + reaction.statements for reaction in self.sessions.values())
