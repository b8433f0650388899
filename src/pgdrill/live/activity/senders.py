"""The sources of a live server's notifications, over the whole run."""

from collections import defaultdict
from collections.abc import Sequence

from pgdrill.instruments.sessions.readings import Sessions
from pgdrill.instruments.sources.readings import Sender, Senders
from pgdrill.live.activity.sessions import Histories, SessionHistory
from pgdrill.live.activity.traffic import counting_start
from pgdrill.runs.schema import Capture, SessionId

SenderUsers = dict[Sender, set[SessionId]]  # the applications whose statements led to each


def sender_users(captures: Sequence[Capture]) -> SenderUsers:
    users: defaultdict[Sender, set[SessionId]] = defaultdict(set)
    for use in (use for capture in captures for reading in capture.readings_of(Senders) for use in reading.uses):
        users[use.sender].update(use.applications)
    return dict(users)


def infer_notifiers(captures: Sequence[Capture], sessions: Histories, users: SenderUsers) -> None:
    """Where no probe counted NOTIFY, take it that an application notifies if its statements lead to a sender."""
    queued = {reading.queued_bytes for capture in captures for reading in capture.readings_of(Sessions)}
    if queued == {0}:
        return
    counted_from = counting_start(captures)
    working: defaultdict[SessionId, list[SessionHistory]] = defaultdict(list)
    for session in sessions.values():
        if counted_from:  # An incident's pile-up may have been over by then.
            is_candidate = session.first_seen < counted_from and session.lock_waits > 0 and not session.notifies
        else:
            is_candidate = session.statements > session.listens or session.lock_waits > 0
        if is_candidate:
            working[session.who.as_application()].append(session)
    for sender, applications in users.items():
        for group in (working[application] for application in applications):
            for session in [session for session in group if not session.listening] or group:
                session.is_notifier = True
                session.notifies.update(dict.fromkeys(sender.channels, 0))
