"""Who fills the queue for the commit lock, and what its holder does meanwhile."""

import itertools
import re
from collections.abc import Sequence

from pgdrill.instruments.waits.findings import standby_wait, total_waiters
from pgdrill.instruments.waits.readings import WaitSample
from pgdrill.live.activity.sessions import STORM, SessionHistory, by_party
from pgdrill.live.evidence import LiveEvidence

_GUILTY_SHARE = 0.2
_WRITING_THE_QUEUE = re.compile(r"CPU|IO/SLRU|LWLock/Notify", re.IGNORECASE)
_LONG_HOLD_SECONDS = 0.2


def contenders(live: LiveEvidence) -> list[SessionHistory]:
    """The sessions of the applications that did most of the waiting."""
    parties = by_party(one for one in live.sessions.values() if _looks([one])).values()
    ranked = sorted(parties, key=_looks, reverse=True)
    least = min(_GUILTY_SHARE * sum(map(_looks, ranked)), _looks(ranked[0])) if ranked else 0
    return [one for party in ranked if _looks(party) >= least for one in party]


def stormers(live: LiveEvidence) -> list[SessionHistory]:
    """Sessions that notify in bulk. Without probes, a long hold of the lock with nothing to wait for gives one away."""
    if counted := [one for one in live.sessions.values() if one.largest >= STORM]:
        return sorted(counted, key=lambda one: -one.largest)
    if live.view.rates.notifying_commits_per_second is not None:
        return []
    pids = []
    for pid, grouped in itertools.groupby(live.samples, lambda one: one.lock_holder if one.lock_waiters else None):
        looks = list(grouped)
        working = all(_WRITING_THE_QUEUE.match(one.lock_holder_event or "") for one in looks)
        session = live.sessions.get(pid or 0)
        # Among equals that take turns, one may be met twice by chance. But they wait more often than they hold.
        if session and working and looks[-1].at - looks[0].at >= _LONG_HOLD_SECONDS:
            pids += [session.who.pid] * (session.tallies["lock_holds"] > 2 * session.tallies["lock_waits"])
    return [live.sessions[pid] for pid in dict.fromkeys(pids)]


def held_by(sessions: Sequence[SessionHistory], live: LiveEvidence) -> list[WaitSample]:
    pids = {one.who.pid for one in sessions}
    return [one for one in live.samples if one.lock_waiters and one.lock_holder in pids]


def explained_otherwise(live: LiveEvidence) -> bool:
    """Whether the queue is due to a standby or to a storm, and so not to the number of commits."""
    by_storm = total_waiters(held_by(stormers(live), live))
    return bool(standby_wait(live.samples)) or 3 * by_storm >= total_waiters(live.samples) > 0


def _looks(sessions: Sequence[SessionHistory]) -> int:
    return sum(one.tallies["lock_waits"] + one.tallies["lock_holds"] for one in sessions)
