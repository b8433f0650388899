"""Listeners are woken for nothing: for other channels, or for what they have delivered already."""

from pgdrill.instruments.bill.wakeups import likely_cores, listeners_cores
from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Finding, Result
from pgdrill.live.evidence.listener_states import in_state
from pgdrill.live.evidence.sessions import SessionHistory, by_party
from pgdrill.live.evidence.view import Observed
from pgdrill.live.wording import finding, heard_channels, main_channels, on_channels, parties
from pgdrill.postgres.versions import TARGETED_WAKEUPS_FROM

RANK = 50
_SHARE = 0.5
_FEWEST = 1  # for each NOTIFY
_HARMFUL_CORES = 0.1
_MANY = 20  # listeners, where wake-ups were not counted
_FIX = "Let a few sessions listen, and pass the messages on."
_UPGRADE = (
    f" PostgreSQL {TARGETED_WAKEUPS_FROM} would help this load: it wakes only a channel's own listeners, and none that has a "
    "wake-up pending."
)


def find(result: Result, evidence: Evidence) -> Finding | None:
    major = evidence.build.major
    live, wakeups, wasted = evidence.live, result.per_notify.wakeups, result.per_notify.wasted_wakeups
    if live and wakeups is None:
        return _inferred(result, live) if major < TARGETED_WAKEUPS_FROM else None
    if not wakeups or wasted is None or wasted < max(_FEWEST, _SHARE * wakeups):
        return None
    share, rate = wasted / wakeups, result.notifications_per_second or 0
    harm = share * likely_cores(result, wakeups * rate) >= _HARMFUL_CORES
    problem = (
        f"{share:.0%} of listeners' wake-ups were wasted: {wasted:,.1f} times per NOTIFY, a listener woke and had "
        "nothing to deliver. Either it listens to other channels, or an earlier wake-up had delivered the notification."
    )
    if cores := listeners_cores(result):
        problem += f" Listeners used {cores:.0%} of a core."
    guilty = _idlest(live) if live else []
    return finding(
        "wasted-wakeups",
        "warning" if harm else "info",
        problem + (f" Most of them are {parties(guilty)}." if guilty else ""),
        _FIX + _UPGRADE * (major < TARGETED_WAKEUPS_FROM) if harm else "At this rate it does no harm.",
        when=(live.view.start, live.view.end) if live else (None, None),
        sessions=guilty,
        channels=main_channels(live.sessions.values()) if live else [],
    )


def _inferred(result: Result, live: Observed) -> Finding | None:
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
    if len(idle) < max(_MANY, _SHARE * len(listeners)):
        return None
    rates = live.view.rates
    rate, bound = rates.notifying_commits_per_second, ""
    if rate is None:
        rate, bound = (0 if rates.queued_bytes == 0 else rates.most_notifying_commits_per_second or 0), "up to "
    notified = senders or rates.queued_bytes or len({one.queue_reads for one in live.samples} - {None}) > 1
    harm = bool(notified) and likely_cores(result, rate * len(idle)) >= _HARMFUL_CORES
    problem = f"Each NOTIFY{on_channels(sent)} wakes {parties(idle)}, which listen on other channels."
    if notified:
        problem += (
            f" At {bound}{rate:,.0f} commits a second, that is {bound}{rate * len(idle):,.0f} wasted wake-ups a second."
        )
    return finding(
        "wasted-wakeups",
        "warning" if harm else "info",
        problem,
        _FIX + _UPGRADE if harm else "No harm was seen at the present rate.",
        when=(live.view.start, live.view.end),
        sessions=idle,
        channels=sent,
    )


def _idlest(live: Observed) -> list[SessionHistory]:
    """The largest group among the listeners that are sent least."""
    listeners = _prompt(live)
    most = max((one.deliveries or 0 for one in listeners), default=0)
    idle = [one for one in listeners if 2 * (one.deliveries or 0) < most] or listeners
    return max(by_party(idle).values(), key=len, default=[])


def _prompt(live: Observed) -> list[SessionHistory]:
    return [session for session in in_state(live, "prompt") if session.among_most_listeners]
