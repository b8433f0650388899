"""Who sends what to whom on a live server: channels, listeners and applications."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from pgdrill.instruments.traffic.readings import Deliveries, Traffic
from pgdrill.live.activity.sessions import SessionHistory, by_party
from pgdrill.runs.schema import Capture, Load, SessionId

_MOST_CHANNELS = 200
_MOST_SENDERS = 20

Tapped = TypeVar("Tapped", Traffic, Deliveries)


@dataclass(frozen=True)
class Channel:
    name: str
    notifies_per_second: float | None
    deliveries_per_second: float | None
    payload_bytes: float | None
    """The mean."""
    listeners: int
    """Seen to listen on it, or to be sent from it."""
    senders: list[SessionId]
    """The busiest first."""


@dataclass(frozen=True)
class Listener:
    pid: int
    application: str
    user: str
    database: str
    client: str
    channels: list[str]
    deliveries_per_second: float | None
    late_seconds: float | None
    """At worst: the age of the oldest entry that the queue kept for it."""
    behind_bytes: int | None
    """At the end."""


@dataclass(frozen=True)
class Application:
    application: str
    user: str
    database: str
    client: str
    sessions: int
    """That listened or did anything."""
    listening: int
    notifies_per_second: float | None
    largest_transaction: int | None
    """Its calls of NOTIFY."""
    listens_per_second: float | None
    waiting: dict[str, float]
    """Sessions by wait event, on average."""


@dataclass(frozen=True)
class Counted(Generic[Tapped]):
    readings: list[Tapped]
    seconds: float
    """For which its probe counted."""

    def rate(self, count: float) -> float | None:
        return count / self.seconds if self.seconds else None


def counted(captures: Sequence[Capture], kind: type[Tapped]) -> Counted[Tapped]:
    """Deliveries may be counted in only a few windows, in which NOTIFY ran faster or slower than it did overall.

    Their time is stretched by that much, so that a rate of deliveries can be held against a rate of NOTIFY.
    """
    found = [(one, c.load) for c in captures for one in c.readings if c.load and isinstance(one, kind)]
    seconds = sum(load.seconds for _, load in found)
    then, overall = _notify_rate(load for _, load in found), _notify_rate(c.load for c in captures if c.load)
    return Counted([reading for reading, _ in found], seconds * then / overall if then and overall else seconds)


def _notify_rate(loads: Iterable[Load]) -> float | None:
    known = [(load.notifications, load.seconds) for load in loads if load.notifications is not None and load.seconds]
    return sum(count for count, _ in known) / sum(seconds for _, seconds in known) if known else None


def channels(captures: Sequence[Capture], seen: dict[int, SessionHistory]) -> list[Channel]:
    """The busiest first."""
    traffic, deliveries = counted(captures, Traffic), counted(captures, Deliveries)
    sent: Counter[str] = Counter()
    sized: Counter[str] = Counter()
    size: defaultdict[str, float] = defaultdict(float)
    for reading in traffic.readings:
        for one in reading.sent:
            sent[one.channel] += one.count
            if one.channel in reading.payload_bytes:
                sized[one.channel] += one.count
                size[one.channel] += one.count * reading.payload_bytes[one.channel]
    delivered = sum((Counter(reading.by_channel) for reading in deliveries.readings), Counter[str]())
    listening = Counter(channel for one in seen.values() if one.among_most_listeners for channel in one.listens_to)
    senders: defaultdict[str, Counter[SessionId]] = defaultdict(Counter)
    for session in seen.values():
        for channel, count in (session.notifies or {}).items():
            senders[channel][session.who] += count
    names = sorted(
        {*sent, *delivered, *senders, *(channel for one in seen.values() for channel in one.listens_to)},
        key=lambda name: (-sent[name], -delivered[name], name not in senders, -listening[name], name),
    )
    return [
        Channel(
            name,
            traffic.rate(sent[name]),
            deliveries.rate(delivered[name]),
            size[name] / sized[name] if sized[name] else None,
            listening[name],
            [who for who, _ in senders[name].most_common(_MOST_SENDERS)],
        )
        for name in names[:_MOST_CHANNELS]
    ]


def listeners(captures: Sequence[Capture], seen: dict[int, SessionHistory]) -> list[Listener]:
    """Those that listened at one time, when there were most. The latest come first."""
    deliveries = counted(captures, Deliveries)
    listening = [one for one in seen.values() if one.among_most_listeners]
    listening.sort(
        key=lambda one: (-(one.late_seconds or one.longest_transaction), -(one.deliveries or 0), one.who.pid)
    )
    return [
        Listener(
            one.who.pid,
            *_names(one.who),
            one.listens_to,
            None if one.deliveries is None else deliveries.rate(one.deliveries),
            one.late_seconds,
            one.behind_bytes,
        )
        for one in listening
    ]


def applications(captures: Sequence[Capture], seen: dict[int, SessionHistory], looks: int) -> list[Application]:
    """Those that notify most come first."""
    traffic, found = counted(captures, Traffic), []
    for party, sessions in by_party(seen.values()).items() if looks else ():
        events = sum((one.events for one in sessions), Counter[str]())
        found.append(
            Application(
                *_names(party),
                len(sessions),
                sum(one.among_most_listeners for one in sessions),
                traffic.rate(sum(one.notifies.total() for one in sessions if one.notifies)),
                max(one.largest for one in sessions) if traffic.seconds else None,
                traffic.rate(sum(one.listen_calls for one in sessions)),
                {event: count / looks for event, count in events.most_common()},
            )
        )
    return sorted(found, key=lambda one: (-(one.notifies_per_second or 0), -sum(one.waiting.values()), -one.sessions))


def _names(who: SessionId) -> tuple[str, str, str, str]:
    return who.application, who.user, who.database, who.client
