"""Who sends what to whom on a live server, and at what rates. The fields of the dataclasses are keys of the JSON."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.sessions.readings import Sessions
from pgdrill.instruments.traffic.readings import Deliveries, Traffic
from pgdrill.instruments.waits.commit_lock import COMMIT_LOCK, name_commit_lock
from pgdrill.instruments.waits.readings import WaitEvents, WaitSample
from pgdrill.live.activity.sessions import Histories, SessionHistory, by_application
from pgdrill.runs.schema import AnyReading, Capture, Load, SessionId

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
    port: int | None
    program: str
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
    program: str  # of a local client that sets no application name
    ports: list[int]  # some of its sessions', over TCP
    sessions: int  # that listened or did anything
    listening: int
    notifies_per_second: float | None
    largest_transaction: int | None  # in calls of NOTIFY
    listens_per_second: float | None
    waiting: dict[str, float]  # the mean number of sessions, by wait event
    other_waiting: dict[str, float]  # the same, without those that wait for the commit lock
    mostly_in: str | None  # the wait event, or "commit lock", that took over half of its sessions' time


@dataclass(frozen=True)
class Rates:
    commits_per_second: float | None  # see `xid_rate`
    notifying_commits_per_second: float | None
    notifies_per_commit: float | None
    most_notifying_commits_per_second: float | None  # an upper bound that SQL alone gives
    deliveries_per_second: float | None
    listens_per_second: float | None
    queued_bytes: int | None
    cores: float | None  # of the whole server, untraced
    counted_seconds: float  # for which the rate of NOTIFY is known; commits are counted all the time


class ProbeCounts(Generic[AnyReading]):
    """The readings of one probe, and the seconds for which it counted.

    A probe may have counted in only a few windows, in which NOTIFY ran faster or slower than it did overall. The
    seconds are scaled by that ratio, so that all rates are those of the whole run.
    """

    def __init__(self, captures: Sequence[Capture], kind: type[AnyReading]) -> None:
        pairs = [
            (reading, capture.load) for capture in captures if capture.load for reading in capture.readings_of(kind)
        ]
        self.readings = [reading for reading, _ in pairs]
        seconds = sum(load.seconds for _, load in pairs)
        probed = quotient((load.notifications, load.seconds) for _, load in pairs if load.seconds)
        overall = notify_rate(captures)
        self.seconds = seconds * probed / overall if probed and overall else seconds

    def rate(self, count: float) -> float | None:
        return count / self.seconds if self.seconds else None


def counting_start(captures: Sequence[Capture]) -> float:
    """Return when a probe began to count NOTIFY, or 0 if none did. An incident may be over by then."""
    return min((capture.start or 0 for capture in captures if capture.readings_of(Traffic)), default=0)


def notify_rate(captures: Sequence[Capture]) -> float | None:
    return quotient((count, load.seconds) for _, load, count in notifications_by_window(captures))


def notifications_by_window(captures: Sequence[Capture]) -> list[tuple[str, Load, float | None]]:
    """Return each window's pass, load and count. Where counting cost too much, its transactions give an estimate."""
    windows = [(capture, capture.load) for capture in captures if capture.load]
    per_xid = quotient((load.notifications, _xids(capture, load)) for capture, load in windows)
    counts = []
    for capture, load in windows:
        count = load.notifications
        # What a watch saw before it began to trace an incident may be another load, so it gets no estimate.
        if count is None and per_xid is not None and capture.pass_name == "timing":
            xids = _xids(capture, load)
            count = None if xids is None else per_xid * xids
        counts.append((capture.pass_name, load, count))
    return counts


def _xids(capture: Capture, load: Load) -> float | None:
    samples = [sample for reading in capture.readings_of(WaitEvents) for sample in reading.samples]
    rate = xid_rate([sample for sample in samples if (capture.start or 0) <= sample.at <= (capture.end or 0)])
    return None if rate is None else rate * load.seconds


def rates(captures: Sequence[Capture], samples: Sequence[WaitSample]) -> Rates:
    traffic, deliveries = ProbeCounts(captures, Traffic), ProbeCounts(captures, Deliveries)
    commits = sum(sum(reading.commits.values()) for reading in traffic.readings)
    notifies = sum(
        capture.load.notifications or 0 for capture in captures if capture.load and capture.readings_of(Traffic)
    )
    untraced = [capture.load for capture in captures if capture.pass_name == "timing" and capture.load]
    queued = [reading.queued_bytes for capture in captures for reading in capture.readings_of(Sessions)]
    xids = xid_rate(samples)
    queue_reads = _slope([(sample.at, sample.queue_reads) for sample in samples if sample.queue_reads is not None])
    return Rates(
        commits_per_second=xids,
        notifying_commits_per_second=traffic.rate(commits),
        notifies_per_commit=notifies / commits if commits else None,
        most_notifying_commits_per_second=min((rate for rate in (xids, queue_reads) if rate is not None), default=None),
        deliveries_per_second=deliveries.rate(sum(reading.event_count() for reading in deliveries.readings)),
        listens_per_second=traffic.rate(sum(sum(reading.listens.values()) for reading in traffic.readings)),
        queued_bytes=sum(count or 0 for count in queued) if queued and None not in queued else None,
        cores=quotient((load.cpu_seconds, load.seconds) for load in untraced),
        counted_seconds=sum(load.seconds for _, load, count in notifications_by_window(captures) if count is not None),
    )


def xid_rate(samples: Sequence[WaitSample]) -> float | None:
    """Return the rate of ids that did not abort. A transaction takes one to write or notify, as does a savepoint."""
    return _slope([(sample.at, sample.next_xid - (sample.aborted_xids or 0)) for sample in samples if sample.next_xid])


def _slope(points: Sequence[tuple[float, float]]) -> float | None:
    if not points:
        return None
    (start, first), (end, last) = points[0], points[-1]
    return (last - first) / (end - start) if end > start and last >= first else None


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
    listening = Counter(
        name for session in sessions.values() if session.listening_at_peak for name in session.listens_to
    )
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
        per_second = traffic.rate(sent[name]), deliveries.rate(delivered[name])
        top_senders = [who for who, _ in senders[name].most_common(_MAX_SENDERS)]
        result.append(Channel(name, *per_second, quotient(payloads[name]), listening[name], top_senders))
    return result


def listeners(captures: Sequence[Capture], sessions: Histories) -> list[Listener]:
    """Return the sessions that listened when the most did. Those with the longest delay come first."""
    deliveries, result = ProbeCounts(captures, Deliveries), []
    listening = [session for session in sessions.values() if session.listening_at_peak]
    listening.sort(
        key=lambda session: (
            -(session.late_seconds or session.longest_transaction),
            -(session.deliveries or 0),
            session.who.pid,
        )
    )
    for session in listening:
        rate = None if session.deliveries is None else deliveries.rate(session.deliveries)
        who, delay = session.who, (session.late_seconds, session.behind_bytes)
        result.append(Listener(who.pid, *_names(who), who.port, who.program, session.listens_to, rate, *delay))
    return result


def applications(
    captures: Sequence[Capture], sessions: Histories, samples: Sequence[WaitSample], sample_count: int
) -> list[Application]:
    """Return the applications. Those that notify most come first."""
    traffic, times, result = ProbeCounts(captures, Traffic), [sample.at for sample in samples], []
    for group in (part for whole in by_application(sessions.values()) for part in _split_nameless(whole)):
        events = sum((session.events for session in group), Counter[str]())
        named = name_commit_lock(events, sum(session.lock_waits for session in group))
        # A session is taken to have stayed to the end, since one that falls idle is no longer recorded.
        present = sum(max(1, sample_count - bisect.bisect_left(times, session.started)) for session in group)
        # A session that queued for the commit lock did notify, even if no probe was there to count that.
        notifies = sum(session.notifies.total() for session in group)
        is_counted = traffic.seconds and (notifies or not named[COMMIT_LOCK])
        application = Application(
            *_names(group[0].who),
            program=group[0].who.program,
            ports=[session.who.port for session in group if session.who.port][:_MAX_SENDERS],
            sessions=len(group),
            listening=sum(session.listening_at_peak for session in group),
            notifies_per_second=traffic.rate(notifies) if is_counted else None,
            largest_transaction=max(session.max_notifies for session in group) if is_counted else None,
            listens_per_second=traffic.rate(sum(session.listen_calls for session in group)),
            waiting={event: count / sample_count for event, count in events.most_common()},
            other_waiting={event: count / sample_count for event, count in named.items() if event != COMMIT_LOCK},
            mostly_in=next((event for event, count in named.most_common(1) if 2 * count > present), None),
        )
        result.append(application)
    return sorted(result, key=lambda app: (-(app.notifies_per_second or 0), -sum(app.waiting.values()), -app.sessions))


def _split_nameless(sessions: list[SessionHistory]) -> list[list[SessionHistory]]:
    """Where nothing else tells a client's programs apart, those that listen get a row of their own."""
    if sessions[0].who.application or sessions[0].who.program:
        return [sessions]
    parts = ([session for session in sessions if bool(session.listening) == listens] for listens in (False, True))
    return [part for part in parts if part]


def _names(who: SessionId) -> tuple[str, str, str, str]:
    return who.application, who.user, who.database, who.client
