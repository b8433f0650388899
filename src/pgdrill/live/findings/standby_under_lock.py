"""The commit lock's holder waits for a synchronous standby."""

from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.findings import standby_under_lock, standby_wait
from pgdrill.live.causes import lock_contenders
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.sources import senders_of, with_sources
from pgdrill.live.wording import attribute, main_channels, name_sessions

RANK = 1


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    wait = standby_wait(live.samples)
    if not wait or not (wait.hung or live.view.pileups):
        return None
    if wait.hung:
        sessions = [session for pid, session in live.sessions.items() if pid == wait.hung.lock_holder]
    else:
        sessions = lock_contenders(live)
    span = wait.samples[0].at, wait.samples[-1].at
    channels = main_channels(sessions)
    finding = attribute(standby_under_lock(wait, name_sessions(sessions)), span, sessions, channels)
    return with_sources(finding, senders_of(sessions, channels, live))
