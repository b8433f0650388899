"""NOTIFY fails, and takes the application's transaction with it."""

from collections import Counter

from msgspec.structs import replace

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.traffic.readings import FailedCalls, FailureCause, Traffic
from pgdrill.live import fixes
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.causes import is_queue_full, queue_holders
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.sources import senders_of, with_sources
from pgdrill.live.wording import attribute, main_channels, name_sessions, on_channels

RANK = 75
_CAUSES: dict[FailureCause, str] = {
    "payload": "its payload has 8,000 bytes or more",
    "channel": "its channel's name is empty, or has 64 bytes or more",
    "queue": "the notification queue is full",
}
_FIXES: dict[FailureCause, str] = {
    "payload": "Send the row's key, and let the listener read the row.",
    "channel": "Give the channel a short name that cannot be null, and put what varies in the payload.",
    "queue": "Find the listener that does not read, and end its transaction or its session. That empties the queue.",
}
_HOLDERS = ("stalled-listener", "slow-listener")


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    readings = [traffic for traffic, _ in live.readings(Traffic)]
    failed = [calls for traffic in readings for calls in traffic.failed]
    if failed:
        counts = Counter[FailureCause]()
        for calls in failed:
            counts[calls.cause] += calls.count
        cause: FailureCause = "queue" if counts["queue"] else counts.most_common(1)[0][0]
        failed = [calls for calls in failed if calls.cause == cause]
        sessions = [live.sessions[pid] for pid in dict.fromkeys(calls.pid for calls in failed) if pid in live.sessions]
        channels = list(dict.fromkeys(calls.channel for calls in failed))
        rolled_back = sum(sum(traffic.rolled_back.values()) for traffic in readings)
        evidence = _counts(failed, rolled_back, readings)
    elif is_queue_full(live):
        cause = "queue"
        sessions = [session for session in live.sessions.values() if session.is_notifier]
        channels = main_channels(sessions)
        evidence = "Every transaction that notifies is rolled back at its commit, with its writes."
    else:
        return None
    who = f" for {name_sessions(sessions)}" if sessions else ""
    problem, fix = f"NOTIFY fails{on_channels(channels)}{who}, because {_CAUSES[cause]}. {evidence}", _FIXES[cause]
    holder = (
        next((finding.id for finding in result.findings if finding.id in _HOLDERS), None) if cause == "queue" else None
    )
    if holder:
        problem += _held_by(queue_holders(live))
        fix = f"Deal with {holder}. The queue empties once that listener has read it, or is gone."
    finding = make_finding("notify-errors", "critical" if cause == "queue" else "warning", problem, fix)
    senders = senders_of(sessions, channels, live)
    sql = fixes.for_senders(fixes.notify_the_key, senders, live) if cause == "payload" else []
    return replace(with_sources(attribute(finding, live.span, sessions, channels), senders, sql), amplifies=holder)


def _counts(failed: list[FailedCalls], rolled_back: int, readings: list[Traffic]) -> str:
    errors, channels = sum(calls.count for calls in failed), {calls.channel for calls in failed}
    calls = sum(sent.count for traffic in readings for sent in traffic.sent if sent.channel in channels)
    text = (
        f"{errors:,} of the {max(calls, errors):,} calls that were counted failed ({errors / max(calls, errors):.0%})"
    )
    if not rolled_back:
        return f"{text}. The error was caught, so only those notifications were lost."
    return f"{text}, and {min(rolled_back, errors):,} transactions were rolled back with their writes."


def _held_by(sessions: list[SessionHistory]) -> str:
    return f" The queue is held back by {name_sessions(sessions)}." if sessions else ""
