"""Whether a channel is notified, and whether anybody is there to hear it."""

from pgdrill.instruments.sessions.readings import Sessions
from pgdrill.instruments.sources.readings import Senders
from pgdrill.instruments.traffic.readings import Deliveries, Traffic
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.evidence import LiveEvidence
from pgdrill.runs.schema import Capture

_STATEMENT_AGE_SECONDS = 1.5  # A sample may show a statement that ended this long before.
_MIN_USUAL_CALLS = 10  # With so many counted on a channel, a sender that computes its channels usually sends there.


def notifiers_of(database: str, channel: str, live: LiveEvidence) -> list[SessionHistory]:
    return [
        session
        for session in live.sessions.values()
        if channel in session.notifies and session.who.database == database
    ]


def is_notified(database: str, channel: str, live: LiveEvidence, since: float = 0) -> bool:
    """Tell whether a window after `since` shows a NOTIFY. Without a count, a statement that leads to one will do."""
    usual_senders = {
        session.who.as_application()
        for session in notifiers_of(database, channel, live)
        if session.notifies[channel] >= max(_MIN_USUAL_CALLS, session.notifies.total() / 10)
    }
    for capture in _windows(live, since):
        if capture.readings_of(Traffic):
            if sent_in(capture, database, channel, live):
                return True
        elif all(reading.queued_bytes != 0 for reading in capture.readings_of(Sessions)):
            for use in (use for reading in capture.readings_of(Senders) for use in reading.uses):
                is_named = channel in use.sender.channels and use.sender.database == database and use.applications
                if is_named or (use.sender.may_notify(channel) and usual_senders.intersection(use.applications)):
                    return True
    return False


def sent_in(capture: Capture, database: str, channel: str, live: LiveEvidence) -> int:
    """Count a window's calls. Those of a session too brief to be sampled may have been in any database."""
    calls = (calls for traffic in capture.readings_of(Traffic) for calls in traffic.sent if calls.channel == channel)
    return sum(
        sent.count
        for sent in calls
        if sent.pid not in live.sessions or live.sessions[sent.pid].who.database == database
    )


def is_heard(database: str, channel: str, live: LiveEvidence, since: float = 0) -> bool:
    """Tell whether a session may have listened on a channel at any time after `since`."""
    present = [
        session
        for session in live.listeners
        if session.who.database == database and (session.listened_until is None or session.listened_until > since)
    ]
    if any(channel in session.listens_to for session in present):
        return True
    counted = [capture for capture in _windows(live, since) if sent_in(capture, database, channel, live)]
    if deliveries := [reading for capture in counted for reading in capture.readings_of(Deliveries)]:
        elsewhere = {session.who.pid for session in live.listeners if session.who.database != database}
        receivers = {pid for reading in deliveries for pid, names in reading.channels.items() if channel in names}
        is_delivered = any(channel in reading.by_channel for reading in deliveries)
        return is_delivered and not (receivers and receivers <= elsewhere)
    return not all(session.are_channels_known for session in present)


def sees_every_receiver(live: LiveEvidence) -> bool:
    """SQL alone shows only the listeners whose last statement was LISTEN, or that were caught running it."""
    return live.view.all_listeners_known or bool(live.readings(Deliveries))


def has_unexplained_traffic(live: LiveEvidence, since: float = 0) -> bool:
    """Tell whether the queue has moved after `since`, on channels that neither a probe nor SQL could name."""
    windows = _windows(live, since)
    if any(capture.readings_of(Traffic) for capture in windows):
        return False
    notifiers = [session for session in live.sessions.values() if session.is_notifier]
    has_moved = any(reading.queued_bytes for capture in windows for reading in capture.readings_of(Sessions))
    return has_moved and not (notifiers and all(session.notifies for session in notifiers))


def _windows(live: LiveEvidence, since: float) -> list[Capture]:
    """Return the windows that hold nothing from before `since`, which is known only to within a sample."""
    windows, last_end = [], live.view.start or 0
    for capture in (capture for capture in live.captures if capture.start):
        # Probes count within the window. Its samples go back to the last one's end, and show statements from before.
        earliest = (capture.start or 0) if capture.readings_of(Traffic) else last_end - _STATEMENT_AGE_SECONDS
        if earliest >= since + live.sample_seconds:
            windows.append(capture)
        last_end = capture.end or 0
    return windows
