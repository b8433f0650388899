"""What a run folder stores of a live server's notifications."""

from msgspec import Struct, field

from pgdrill.runs.schema import Reading


class ChannelCount(Struct, array_like=True):
    pid: int  # 0 for a session that had gone before it could be sampled
    channel: str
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

    def event_count(self) -> int:
        return sum(sent.count for sent in self.sent) + sum(self.commits.values())


class Deliveries(Reading, kw_only=True, tag="deliveries"):
    by_channel: dict[str, int]
    by_listener: dict[int, int]
    channels: dict[int, list[str]]  # some of each listener's channels

    def event_count(self) -> int:
        return sum(self.by_channel.values())
