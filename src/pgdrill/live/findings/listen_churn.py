"""Sessions start and stop listening over and over."""

from collections import Counter
from collections.abc import Sequence

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.traffic.readings import Traffic
from pgdrill.live.activity.sessions import SessionHistory, by_party
from pgdrill.live.activity.traffic import counted
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, heard_channels, parties

RANK = 45
_NOTED, _HARMFUL = 5, 50  # sessions that start to listen, a second
_FEWEST_SEEN = 6


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    sessions, rate = live.sessions.values(), live.view.rates.listens_per_second
    if rate is None:
        guilty = [one for one in sessions if one.tallies["listens"] and one.tallies["unlistens"]]
        seen = sum(one.tallies["listens"] + one.tallies["unlistens"] for one in guilty)
        if seen < _FEWEST_SEEN:
            return None
        fact, harm = (
            f"LISTEN or UNLISTEN was caught {seen:,} times in {live.view.looks} samples",
            seen >= live.view.looks / 2,
        )
    else:
        starts = _starts(live)
        guilty = [one for one in sessions if starts[one.who.pid]]
        rate = counted(live.captures, Traffic).rate(starts.total()) or 0
        if rate < _NOTED:
            return None
        fact, harm = f"Sessions start to listen {rate:,.0f} times a second", rate >= _HARMFUL
    guilty = [one for group in sorted(by_party(guilty).values(), key=len, reverse=True) for one in group]
    finding = make_finding(
        "listen-churn",
        "warning" if harm else "info",
        f"{fact}{f', from {parties(guilty)}' if guilty else ''}. A session's first LISTEN and last UNLISTEN each "
        "take the queue's lock, which every NOTIFY needs, and whatever is sent between them is missed.",
        "LISTEN once, on one connection that stays, and pass the messages on within the application.",
    )
    return attribute(finding, live.span, guilty, heard_channels(guilty))


def _starts(live: LiveEvidence) -> Counter[int]:
    """By pid, how often a session went from no channel to some. Those that do so once and stay are a pool filling."""
    starts: Counter[int] = Counter()
    once = set()
    for traffic in counted(live.captures, Traffic).readings:
        for pid, calls in traffic.listens.items():
            session = live.sessions.get(pid)
            if not pid:  # This stands for every session that had gone from a container before it could be looked at.
                starts[pid] += calls
            elif not (session and _is_there_at_the_end(session, live)):
                once.add(pid)
            if traffic.relistens is not None:
                starts[pid] += traffic.relistens.get(pid, 0)
            elif session and session.tallies["unlistens"]:  # an older run, which did not count them
                starts[pid] += calls
    for party in by_party(live.sessions.values()).values():
        if _keeps_a_channel(party, live):
            for session in party:
                del starts[session.who.pid]
    starts.update(pid for pid in once if not starts[pid])
    return starts


def _is_there_at_the_end(session: SessionHistory, live: LiveEvidence) -> bool:
    return session.last >= max(capture.end or 0 for capture in live.captures[-2:])


def _keeps_a_channel(party: Sequence[SessionHistory], live: LiveEvidence) -> bool:
    """Whether its sessions stay in the server's list of listeners, whatever other channels they take and drop."""
    recorded = all(traffic.relistens is not None for traffic in counted(live.captures, Traffic).readings)
    left = any(session.tallies["stopped"] or session.unlistened_all for session in party)
    changing = [session for session in party if session.listen_calls]
    return recorded and live.view.all_listeners_known and not left and all(session.listening for session in changing)
