"""Notifications are sent that nobody receives, and still take the commit lock."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live import fixes
from pgdrill.live.causes import bulk_notifiers, lock_contenders, unreceived_channels
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.sources import senders_of, with_sources
from pgdrill.live.wording import attribute, main_channels, name_sessions, on_channels
from pgdrill.tables import number

RANK = 35
_DOWN = "If a worker should be listening, it is down: start it."
_FIX = f"{_DOWN} If none should, drop the trigger or the NOTIFY: each such commit takes the commit lock all the same."
_HARMLESS = "No session waits because of these notifications, so they cost little at this rate."


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    queued = [*lock_contenders(live), *bulk_notifiers(live)] if live.view.pileups else []
    unreceived = unreceived_channels(live)
    if queued and not unreceived and live.view.all_listeners_known and not live.listeners:
        problem = f"No session of this server listens, yet {name_sessions(queued)} queue to notify."
        channels = main_channels(queued)
        finding = attribute(make_finding("nobody-listens", "warning", problem, _FIX), live.span, queued, channels)
        sources = senders_of(queued, channels, live)
        return with_sources(finding, sources, fixes.turn_off(sources, live))
    if not unreceived:
        return None
    harmful = [channel for channel in main_channels(queued) if channel in unreceived]
    channels = harmful or unreceived
    senders = [session for session in live.sessions.values() if not set(channels).isdisjoint(session.notifies)]
    times = number(result.notify_rate(channels))
    problem = f"Nobody listens{on_channels(channels)}, where NOTIFY is called {times} times a second"
    problem += f" by {name_sessions(senders)}." if senders else "."
    is_heard_elsewhere = any(set(session.notifies) - set(unreceived) for session in senders)
    fix = _FIX if harmful else _HARMLESS if is_heard_elsewhere else f"{_DOWN} {_HARMLESS}"
    finding = make_finding("nobody-listens", "warning" if harmful else "info", problem, fix)
    sources = senders_of(senders, channels, live)
    sql = fixes.turn_off(sources, live) if harmful else []
    return with_sources(attribute(finding, live.span, senders, channels), sources, sql)
