"""Notifications are sent that nobody receives, and still take the commit lock."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.causes.lock_causes import contenders, stormers
from pgdrill.live.causes.unheard import unheard_channels
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, main_channels, on_channels, parties

RANK = 35
_FIX = (
    "Each such commit takes the commit lock all the same. Drop the trigger or the NOTIFY, unless a listener is only "
    "down for now."
)


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    guilty = [*contenders(live), *stormers(live)] if live.view.pileups else []
    unheard, when = unheard_channels(live), live.span
    if guilty and not unheard and live.view.all_listeners_known and not result.listeners:
        problem = f"No session of this server listens, yet {parties(guilty)} queue to notify."
        finding = make_finding("nobody-listens", "warning", problem, _FIX)
        return attribute(finding, when, guilty)
    harmful = [channel for channel in main_channels(guilty) if channel in unheard]
    if not (channels := harmful or unheard):
        return None
    senders = [one for one in live.sessions.values() if not set(channels).isdisjoint(one.notifies or ())]
    rate = sum(one.notifies_per_second or 0 for one in result.channels if one.name in channels)
    problem = f"Nobody listens{on_channels(channels)}, where NOTIFY is called {rate:,.{int(rate < 10)}f} times a second"
    problem += f" by {parties(senders)}." if senders else "."
    fix = _FIX if harmful else "No session waits because of it, so it does no harm at this rate."
    finding = make_finding("nobody-listens", "warning" if harmful else "info", problem, fix)
    return attribute(finding, when, senders, channels)
