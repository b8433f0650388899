"""Listeners are woken for nothing: for other channels, or for what they have delivered already."""

from pgdrill.instruments.bill import findings as bill
from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live import fixes
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.causes import listeners_in
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.sources import senders_on, with_sources
from pgdrill.live.wording import (
    attribute,
    attribute_to_most,
    listened_channels,
    main_channels,
    name_sessions,
    on_channels,
)
from pgdrill.postgres.versions import TARGETED_WAKEUPS_FROM
from pgdrill.tables import number

RANK = 50
_MIN_IDLE_LISTENERS = 20  # where wake-ups were not counted
_MAX_CHANNELS = 20  # whose listeners are counted


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    listeners = [session for session in listeners_in("on time", live) if session.listening_at_peak]
    if result.per_notify.wakeups is None:
        return _infer(listeners, result, live) if live.build.major < TARGETED_WAKEUPS_FROM else None
    if not (finding := bill.wasted_wakeups(result, live.build.major)):
        return None
    max_deliveries = max((session.deliveries or 0 for session in listeners), default=0)
    idle = [session for session in listeners if 2 * (session.deliveries or 0) < max_deliveries]
    if not idle and len(listeners) < len(result.listeners):
        return None  # The wake-ups were wasted on listeners that cannot read the queue, which other findings name.
    finding = attribute_to_most(finding, live.span, idle or listeners, main_channels(live.sessions.values()))
    return _with_sources(finding, idle or listeners, live)


def _with_sources(finding: Finding, idle: list[SessionHistory], live: LiveEvidence) -> Finding:
    if finding.severity == "info":
        return finding
    guilty = [session for session in idle if session.who in finding.sessions]
    return with_sources(
        finding, senders_on(finding.channels, live), fixes.one_listener(listened_channels(guilty), live)
    )


def _infer(listeners: list[SessionHistory], result: LiveResult, live: LiveEvidence) -> Finding | None:
    """Infer the waste from the sessions and their channels, since every NOTIFY wakes each listener of its database."""
    senders = [session for session in live.sessions.values() if session.is_notifier]
    channels, databases = main_channels(senders), {session.who.database for session in senders}
    listeners = [session for session in listeners if not databases or session.who.database in databases]
    idle = _idle_listeners(listeners, channels)
    if len(idle) < max(_MIN_IDLE_LISTENERS, bill.WASTED_SHARE * len(listeners)):
        return None
    rates = live.view.rates
    rate, up_to = rates.notifying_commits_per_second, ""
    if rate is None:
        rate, up_to = (0 if rates.queued_bytes == 0 else rates.most_notifying_commits_per_second or 0), "up to "
    problem = f"Each NOTIFY{on_channels(channels)} wakes {name_sessions(idle)}, which listen on other channels."
    wakeups, is_harmful = rate * len(idle), False
    queue_was_read = len({sample.queue_reads for sample in live.samples} - {None}) > 1
    if senders or rates.queued_bytes or queue_was_read:
        problem += f" At {up_to}{number(rate)} notifying commits a second, "
        problem += f"that is {up_to}{wakeups:,.0f} wasted wake-ups a second."
        is_harmful = bill.likely_cores(result, wakeups) >= bill.HARMFUL_WASTED_CORES
    fix = bill.wasted_wakeups_advice(live.build.major) if is_harmful else "No harm was seen at the present rate."
    finding = make_finding("wasted-wakeups", "warning" if is_harmful else "info", problem, fix)
    return _with_sources(attribute(finding, live.span, idle, channels), idle, live)


def _idle_listeners(listeners: list[SessionHistory], notified: list[str]) -> list[SessionHistory]:
    """Return the listeners that are known to listen on none of the notified channels."""
    if notified:
        return [
            session
            for session in listeners
            if set(notified).isdisjoint(session.listens_to) and (session.listens_to or session.deliveries == 0)
        ]
    # The channels are unknown. But a NOTIFY has only one, so at best it is for the listeners of the most popular.
    channels = listened_channels(listeners)[:_MAX_CHANNELS]
    at_best = max((sum(channel in session.listens_to for session in listeners) for channel in channels), default=0)
    return [session for session in listeners if session.listens_to] if 2 * at_best < len(listeners) else []
