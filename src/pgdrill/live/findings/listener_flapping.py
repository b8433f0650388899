"""A listener is dropped and comes back, over and over, and misses what is sent in between."""

import itertools
import statistics
from collections import defaultdict
from typing import NamedTuple

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.traffic.readings import Deliveries, Traffic
from pgdrill.live import fixes
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.listening import has_unexplained_traffic, is_notified, sent_in
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, name_application, on_channels
from pgdrill.postgres.versions import IDLE_SESSION_TIMEOUT_FROM
from pgdrill.runs.schema import SessionId
from pgdrill.system.durations import duration

RANK = 46
_MIN_LIFETIME_SECONDS = 0.25  # beyond what samples cannot resolve. Anything briefer is listen-churn.
_REGULAR_SPREAD = 0.25  # of the usual lifetime
_MIN_COUNTED, _MIN_MISSED_SHARE = 20, 0.02
_CATCH_UP = "After each LISTEN, have it look up what it missed."
_TIMEOUT_FIX = (
    "Look for a timeout of that length: idle_session_timeout, or that of a pooler, a proxy or a firewall. To the "
    "server, a session that only receives notifications is idle. Exempt the listener, or have it send a query now "
    "and then."
)
_OTHER_FIX = "The server's log and the application's tell why its connection ends."
_UNLISTEN_FIX = "It stays connected, so look for an UNLISTEN, or a pool that resets the connection with DISCARD ALL."


class _Flapping(NamedTuple):
    sessions: list[SessionHistory]
    drops: int
    first_drop: float  # Unix time
    lifetime: float  # the median, in seconds
    is_regular: bool
    at_once: int  # the most that listened together
    away_share: float  # of the time
    has_sure_gap: bool  # whether a sample found one of them missing


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    groups: defaultdict[tuple[SessionId, frozenset[str]], list[SessionHistory]] = defaultdict(list)
    churns = (finding for finding in result.findings if finding.id == "listen-churn" and finding.severity != "info")
    churning = {who.as_application() for finding in churns for who in finding.sessions}
    for session in live.listeners:
        # Samples cannot follow a session that stays connected, and runs statements between any two of them.
        is_too_quick = session.stopped_listening and 2 * session.statements > live.view.looks
        if session.listens_to and not is_too_quick and session.who.as_application() not in churning:
            groups[session.who.as_application(), frozenset(session.listens_to)].append(session)
    found = [flapping for group in groups.values() if (flapping := _flapping(group, live))]
    if not found:
        return None
    worst = max(found, key=lambda flapping: flapping.away_share)
    who, channels = worst.sessions[0].who, worst.sessions[0].listens_to
    regularity = "each time after about" if worst.is_regular else "usually after"
    problem = (
        f"A listener of {name_application(who)}{on_channels(channels)} was dropped {worst.drops} times "
        f"in {duration(live.seconds)}, {regularity} {duration(worst.lifetime, 1)}, and came back. PostgreSQL keeps "
        "nothing for a session that is away."
    )
    if counts := _missed(worst, live):
        missed, due = counts
        problem += f" It missed {missed:,} of the {due:,} notifications that were counted ({missed / due:.0%})."
        is_harmful = missed >= max(2, _MIN_MISSED_SHARE * due)
    else:
        problem += f" It was away for about {worst.away_share:.0%} of the time." if worst.has_sure_gap else ""
        is_sent = any(is_notified(who.database, channel, live) for channel in channels)
        is_harmful = worst.has_sure_gap and (is_sent or has_unexplained_traffic(live))
    is_timed_out = worst.is_regular and not worst.sessions[0].stopped_listening
    fix = _TIMEOUT_FIX if is_timed_out else _OTHER_FIX
    if worst.sessions[0].stopped_listening:
        fix = _UNLISTEN_FIX
    finding = make_finding("listener-flapping", "warning" if is_harmful else "info", problem, f"{fix} {_CATCH_UP}")
    sql = fixes.never_time_out() if is_timed_out and live.build.major >= IDLE_SESSION_TIMEOUT_FROM else []
    start = max(live.view.start or 0, worst.first_drop - worst.lifetime)
    return attribute(finding, (start, live.view.end), worst.sessions, channels, sql=sql)


def _flapping(sessions: list[SessionHistory], live: LiveEvidence) -> _Flapping | None:
    start, end = live.view.start or 0, live.view.end or 0
    spans = [span for session in sessions for span in session.listening_spans if (span[1] or end) >= start]
    lifetimes = [until - since for since, until in spans if until]
    drops = sorted(until for _, until in spans if until)
    if len(drops) < 2 or not any(since > drops[0] - live.sample_seconds for since, _ in spans):
        return None
    lifetime, error = statistics.median(lifetimes), live.sample_seconds / 2
    if lifetime < error + _MIN_LIFETIME_SECONDS:
        return None
    # A departure is known to within `error`. So `at_once` surely listened together, and `levels` may have.
    at_once = max(_levels([(since, until and until - error) for since, until in spans]))
    levels = _levels([(since, until and until + error) for since, until in spans])[:-1]
    is_regular = max(lifetimes) - min(lifetimes) <= _REGULAR_SPREAD * lifetime + 2 * error
    # Sessions that come and go with an application's users have lifetimes of any length, and seldom all leave.
    if not (at_once == 1 or levels.count(0) >= 2 or (is_regular and len(drops) > at_once)):
        return None
    first, last = drops[0], drops[-1]  # Between these lie whole cycles.
    present = sum(max(0, min(until or end, last) - max(since, first)) for since, until in spans)
    away_share = max(0, 1 - present / at_once / (last - first)) if last > first else 0
    has_sure_gap = any(level < min(before, at_once) for before, level in itertools.pairwise(levels))
    return _Flapping(sessions, len(drops), first, lifetime, is_regular, at_once, away_share, has_sure_gap)


def _levels(spans: list[tuple[float, float | None]]) -> list[int]:
    """Return how many listened after each arrival and departure."""
    changes = [(since, 1) for since, _ in spans] + [(max(since, until), -1) for since, until in spans if until]
    return list(itertools.accumulate(step for _, step in sorted(changes, key=lambda change: (change[0], -change[1]))))


def _missed(flapping: _Flapping, live: LiveEvidence) -> tuple[int, int] | None:
    """Return how many deliveries the probes found missing, and how many were due."""
    first, pids = flapping.sessions[0], {session.who.pid for session in flapping.sessions}
    received = due = seconds = calls = commits = 0.0
    for capture in live.captures:
        if not capture.load:
            continue
        for traffic, deliveries in zip(capture.readings_of(Traffic), capture.readings_of(Deliveries), strict=False):
            received += sum(deliveries.by_listener.get(pid, 0) for pid in pids)
            due += sum(sent_in(capture, first.who.database, channel, live) for channel in first.listens_to)
            seconds += capture.load.seconds
            calls += sum(sent.count for sent in traffic.sent)
            commits += sum(traffic.commits.values())
    due *= flapping.at_once
    # Calls that are rolled back or repeated in a transaction are never delivered, and a brief count may miss every gap.
    is_exact = flapping.at_once * (calls - commits) < max(2, _MIN_MISSED_SHARE * due)
    is_enough = due >= _MIN_COUNTED and seconds >= 2 * flapping.lifetime
    return (round(max(0, due - received)), round(due)) if is_exact and is_enough else None
