"""Listeners are woken for nothing: for other channels, or for what they have delivered already."""

from pgdrill.instruments.bill.findings import (
    HARMFUL_WASTED_CORES,
    WASTED_SHARE,
    likely_cores,
    wasted_wakeups,
    wasted_wakeups_advice,
)
from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.activity.sessions import SessionHistory, by_party
from pgdrill.live.causes.listener_states import in_state
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, heard_channels, main_channels, most_of_them, on_channels, parties
from pgdrill.postgres.versions import TARGETED_WAKEUPS_FROM

RANK = 50
_MANY = 20  # listeners, where wake-ups were not counted


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    if result.per_notify.wakeups is None:
        return _inferred(result, live) if live.build.major < TARGETED_WAKEUPS_FROM else None
    if not (finding := wasted_wakeups(result, live.build.major)):
        return None
    idlest = _idlest(live)
    return attribute(finding, live.span, idlest, main_channels(live.sessions.values()), detail=most_of_them(idlest))


def _inferred(result: LiveResult, live: LiveEvidence) -> Finding | None:
    """Every NOTIFY wakes each listener of its database, so the sessions and their channels tell the waste."""
    senders = [one for one in live.sessions.values() if one.notifies is not None]
    sent, databases = main_channels(senders), {one.who.database for one in senders}
    listeners = [one for one in _prompt(live) if not databases or one.who.database in databases]
    if sent:
        idle = [
            one for one in listeners if set(sent).isdisjoint(one.listens_to) and (one.listens_to or one.deliveries == 0)
        ]
    else:  # a NOTIFY has one channel, so at best it is for that one's listeners
        channels = heard_channels(listeners)
        most = max((sum(channel in one.listens_to for one in listeners) for channel in channels[:_MANY]), default=0)
        idle = [one for one in listeners if one.listens_to] if 2 * most < len(listeners) else []
    if len(idle) < max(_MANY, WASTED_SHARE * len(listeners)):
        return None
    rates = live.view.rates
    rate, bound = rates.notifying_commits_per_second, ""
    if rate is None:
        rate, bound = (0 if rates.queued_bytes == 0 else rates.most_notifying_commits_per_second or 0), "up to "
    notified = senders or rates.queued_bytes or len({one.queue_reads for one in live.samples} - {None}) > 1
    harm = bool(notified) and likely_cores(result, rate * len(idle)) >= HARMFUL_WASTED_CORES
    problem = f"Each NOTIFY{on_channels(sent)} wakes {parties(idle)}, which listen on other channels."
    if notified:
        problem += (
            f" At {bound}{rate:,.0f} commits a second, that is {bound}{rate * len(idle):,.0f} wasted wake-ups a second."
        )
    finding = make_finding(
        "wasted-wakeups",
        "warning" if harm else "info",
        problem,
        wasted_wakeups_advice(live.build.major) if harm else "No harm was seen at the present rate.",
    )
    return attribute(finding, live.span, idle, sent)


def _idlest(live: LiveEvidence) -> list[SessionHistory]:
    """The largest group among the listeners that are sent least."""
    listeners = _prompt(live)
    most = max((one.deliveries or 0 for one in listeners), default=0)
    idle = [one for one in listeners if 2 * (one.deliveries or 0) < most] or listeners
    return max(by_party(idle).values(), key=len, default=[])


def _prompt(live: LiveEvidence) -> list[SessionHistory]:
    return [session for session in in_state(live, "prompt") if session.among_most_listeners]
