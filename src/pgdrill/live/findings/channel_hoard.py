"""A session listens on thousands of channels, and its backend searches them all for every notification."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.host_causes import listener_cores
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, listened_channels, name_sessions
from pgdrill.postgres.versions import TARGETED_WAKEUPS_FROM

RANK = 55
_MANY_CHANNELS = 1000
_MIN_CAUGHT = 12  # new channels in the samples, where the backend's memory cannot be read
_HARMFUL_CORES = 0.2
_FIX = "UNLISTEN from a channel that is no longer needed. Or listen on one, and put the addressee in the payload."


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    if live.build.major >= TARGETED_WAKEUPS_FROM:
        return None
    counted = [session for session in live.listeners if max(session.channel_counts, default=0) >= _MANY_CHANNELS]
    if sessions := sorted(counted, key=lambda session: -session.channel_counts[-1]):
        first, last = sessions[0].channel_counts[0], sessions[0].channel_counts[-1]
        growth = f", {last - first:,} more than at first" if last > first else ""
        problem = f"A session listens on {last:,} channels{growth}: {name_sessions(sessions)}."
    elif sessions := [session for session in live.listeners if _keeps_adding(session)]:
        problem = (
            f"A session keeps listening on new channels, and was never seen to UNLISTEN: {name_sessions(sessions)}."
        )
    else:
        return None
    problem += " Its backend compares every notification of its database with those names, one after another."
    cores = listener_cores(sessions, live)
    if cores >= 0.01:
        problem += f" That application's listeners take {cores:.0%} of a core."
    finding = make_finding("channel-hoard", "warning" if cores >= _HARMFUL_CORES else "info", problem, _FIX)
    return attribute(finding, live.span, sessions, listened_channels(sessions))


def _keeps_adding(session: SessionHistory) -> bool:
    is_growing = min(session.listens, len(session.listens_to)) >= _MIN_CAUGHT and not session.unlistens
    return is_growing and not session.channel_counts
