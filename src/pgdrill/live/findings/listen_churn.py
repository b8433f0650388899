"""Sessions start and stop listening over and over."""

from collections import Counter

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.traffic.readings import Traffic
from pgdrill.live.activity.sessions import SessionHistory, by_application
from pgdrill.live.activity.traffic import ProbeCounts
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, listened_channels, name_sessions

RANK = 45
_MIN_RATE, _HARMFUL_RATE = 5, 50  # sessions that start to listen, a second
_MIN_CAUGHT = 6  # LISTEN and UNLISTEN statements in the samples, where no probe counted them
_COST = (
    "A session's first LISTEN and last UNLISTEN each take the queue's lock, which every NOTIFY needs, and whatever is "
    "sent between them is missed."
)
_FIX = "LISTEN once, on one connection that stays, and pass the messages on within the application."


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    traffic = ProbeCounts(live.captures, Traffic)
    if traffic.seconds:
        starts = _listen_starts(traffic.readings, live)
        sessions = [session for pid, session in live.sessions.items() if starts[pid]]
        rate = starts.total() / traffic.seconds
        if rate < _MIN_RATE:
            return None
        problem, is_harmful = f"Sessions start to listen {rate:,.0f} times a second", rate >= _HARMFUL_RATE
    else:
        sessions = [session for session in live.sessions.values() if session.listens and session.unlistens]
        caught = sum(session.listens + session.unlistens for session in sessions)
        if caught < _MIN_CAUGHT:
            return None
        problem = f"LISTEN or UNLISTEN was caught {caught:,} times in {live.view.looks} samples"
        is_harmful = caught >= live.view.looks / 2
    sessions = [session for group in sorted(by_application(sessions), key=len, reverse=True) for session in group]
    if sessions:
        problem += f", from {name_sessions(sessions)}"
    finding = make_finding("listen-churn", "warning" if is_harmful else "info", f"{problem}. {_COST}", _FIX)
    return attribute(finding, live.span, sessions, listened_channels(sessions))


def _listen_starts(readings: list[Traffic], live: LiveEvidence) -> Counter[int]:
    """Count by pid how often a session went from no channel to some. To do so once and stay is only a pool filling."""
    starts, gone_pids = Counter[int](), set()
    run_end = max(capture.end or 0 for capture in live.captures[-2:])
    for traffic in readings:
        for pid, calls in traffic.listens.items():
            session = live.sessions.get(pid)
            if pid == 0:  # This stands for every session that left a container before it could be identified.
                starts[pid] += calls
            elif not session or session.last_seen < run_end:
                gone_pids.add(pid)
            if traffic.relistens is not None:
                starts[pid] += traffic.relistens.get(pid, 0)
            elif session and session.unlistens:  # an older run, which did not count them
                starts[pid] += calls
    if live.view.all_listeners_known and all(traffic.relistens is not None for traffic in readings):
        for group in filter(_keeps_listening, by_application(live.sessions.values())):
            for session in group:
                del starts[session.who.pid]
    starts.update(pid for pid in gone_pids if not starts[pid])
    return starts


def _keeps_listening(sessions: list[SessionHistory]) -> bool:
    """Tell whether the sessions stay in the server's list of listeners, whatever other channels they take and drop."""
    stopped = any(session.stopped_listening for session in sessions)
    return not stopped and all(session.listening for session in sessions if session.listen_calls)
