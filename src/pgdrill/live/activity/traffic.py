"""Who sends what to whom on a live server: channels, listeners and applications. Their fields are keys of the JSON."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.traffic.readings import Deliveries, Traffic
from pgdrill.live.activity.rates import ProbeCounts
from pgdrill.live.activity.sessions import Histories, by_application
from pgdrill.runs.schema import Capture, SessionId

_MAX_CHANNELS = 200
_MAX_SENDERS = 20


@dataclass(frozen=True)
class Channel:
    name: str
    notifies_per_second: float | None
    deliveries_per_second: float | None
    payload_bytes: float | None  # the mean
    listeners: int  # seen to LISTEN on it, or to get a notification from it
    senders: list[SessionId]  # the busiest first


@dataclass(frozen=True)
class Listener:
    pid: int
    application: str
    user: str
    database: str
    client: str
    channels: list[str]
    deliveries_per_second: float | None
    late_seconds: float | None  # the greatest age of the oldest entry that the queue kept for it
    behind_bytes: int | None  # at the end


@dataclass(frozen=True)
class Application:
    application: str
    user: str
    database: str
    client: str
    sessions: int  # that listened or did anything
    listening: int
    notifies_per_second: float | None
    largest_transaction: int | None  # in calls of NOTIFY
    listens_per_second: float | None
    waiting: dict[str, float]  # the mean number of sessions, by wait event


def channels(captures: Sequence[Capture], sessions: Histories) -> list[Channel]:
    """Return the busiest channels, in order."""
    traffic, deliveries = ProbeCounts(captures, Traffic), ProbeCounts(captures, Deliveries)
    sent: Counter[str] = Counter()
    payloads: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)  # pairs of bytes and notifications
    for reading in traffic.readings:
        for calls in reading.sent:
            sent[calls.channel] += calls.count
            if calls.channel in reading.payload_bytes:
                payloads[calls.channel].append((calls.count * reading.payload_bytes[calls.channel], calls.count))
    delivered = sum((Counter(reading.by_channel) for reading in deliveries.readings), Counter[str]())
    listening = Counter(name for s in sessions.values() if s.listening_at_peak for name in s.listens_to)
    senders: defaultdict[str, Counter[SessionId]] = defaultdict(Counter)
    for session in sessions.values():
        for name, count in session.notifies.items():
            senders[name][session.who] += count
    names = sorted(
        {*sent, *delivered, *senders, *(name for session in sessions.values() for name in session.listens_to)},
        key=lambda name: (-sent[name], -delivered[name], name not in senders, -listening[name], name),
    )
    result = []
    for name in names[:_MAX_CHANNELS]:
        rates = traffic.rate(sent[name]), deliveries.rate(delivered[name])
        top_senders = [who for who, _ in senders[name].most_common(_MAX_SENDERS)]
        result.append(Channel(name, *rates, quotient(payloads[name]), listening[name], top_senders))
    return result


def listeners(captures: Sequence[Capture], sessions: Histories) -> list[Listener]:
    """Return the sessions that listened when the most did. Those with the longest delay come first."""
    deliveries, result = ProbeCounts(captures, Deliveries), []
    listening = [session for session in sessions.values() if session.listening_at_peak]
    listening.sort(key=lambda s: (-(s.late_seconds or s.longest_transaction), -(s.deliveries or 0), s.who.pid))
    for session in listening:
        rate = None if session.deliveries is None else deliveries.rate(session.deliveries)
        delay = session.late_seconds, session.behind_bytes
        result.append(Listener(session.who.pid, *_names(session.who), session.listens_to, rate, *delay))
    return result


def applications(captures: Sequence[Capture], sessions: Histories, sample_count: int) -> list[Application]:
    """Return the applications. Those that notify most come first."""
    traffic, result = ProbeCounts(captures, Traffic), []
    for group in by_application(sessions.values()):
        events = sum((session.events for session in group), Counter[str]())
        application = Application(
            *_names(group[0].who),
            sessions=len(group),
            listening=sum(session.listening_at_peak for session in group),
            notifies_per_second=traffic.rate(sum(session.notifies.total() for session in group)),
            largest_transaction=max(session.max_notifies for session in group) if traffic.seconds else None,
            listens_per_second=traffic.rate(sum(session.listen_calls for session in group)),
            waiting={event: count / sample_count for event, count in events.most_common()},
        )
        result.append(application)
    return sorted(result, key=lambda app: (-(app.notifies_per_second or 0), -sum(app.waiting.values()), -app.sessions))


def _names(who: SessionId) -> tuple[str, str, str, str]:
    return who.application, who.user, who.database, who.client
