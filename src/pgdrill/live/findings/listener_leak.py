"""An application keeps opening connections that listen, and closes none."""

from collections import Counter

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.activity.sessions import SessionHistory, by_application
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, listened_channels, name_application, on_channels
from pgdrill.system.durations import duration, rough_duration

RANK = 16
_MIN_SECONDS = 5
_MIN_ARRIVALS = 5
_MAX_DEPARTURES = 0.2  # for each arrival
_MIN_SHARE_OF_A_THIRD = 0.12  # of the arrivals, in each third of the run. A pool that fills does so at once.
_FIX = (
    "Unless more workers are just being started, find where the application connects to LISTEN, and have it close or "
    "reuse the earlier connection. A restart of the application frees them for now."
)


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    leaking = [group for group in by_application(live.listeners) if _grows_steadily(group, live)]
    if not leaking:
        return None
    sessions = [session for session in max(leaking, key=len) if session.listened_until is None]
    growth, channels = len(_arrivals(sessions)), listened_channels(sessions)
    problem = (
        f"The listeners of {name_application(sessions[0].who)}{on_channels(channels)} went from "
        f"{len(sessions) - growth:,} to {len(sessions):,} in {duration(live.seconds)}, at a steady pace."
    )
    if max(Counter(frozenset(session.listens_to) for session in sessions).values()) > len(sessions) / 2 and channels:
        problem += " They repeat each other's channels, so each of them is sent the same notifications."
    limit = live.run.manifest.settings.get("max_connections", "")
    if limit.isdecimal():
        connected = sum(wait.sessions for wait in live.samples[-1].events if not wait.event.startswith("Activity/"))
        seconds_left = max(0, int(limit) - connected) * live.seconds / growth
        problem += f" At that pace, max_connections ({limit}) is reached in about {rough_duration(seconds_left)}."
    span = max(live.view.start or 0, min(_arrivals(sessions))), live.view.end
    return attribute(make_finding("listener-leak", "warning", problem, _FIX), span, sessions, channels)


def _grows_steadily(sessions: list[SessionHistory], live: LiveEvidence) -> bool:
    arrivals = _arrivals([session for session in sessions if session.listened_until is None])
    departures = sum(time >= (live.view.start or 0) for session in sessions for time in session.ended)
    if live.seconds < _MIN_SECONDS or len(arrivals) < _MIN_ARRIVALS or departures > _MAX_DEPARTURES * len(arrivals):
        return False
    thirds = Counter(min(2, int(3 * (time - (live.view.start or 0)) / live.seconds)) for time in arrivals)
    return all(thirds[number] >= _MIN_SHARE_OF_A_THIRD * len(arrivals) for number in range(3))


def _arrivals(sessions: list[SessionHistory]) -> list[float]:
    return [session.began[0] for session in sessions if session.began and not session.ended]
