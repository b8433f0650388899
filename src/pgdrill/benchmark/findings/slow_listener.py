"""Listeners do not keep up."""

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.instruments.findings import QUEUE_KEEPS_UNREAD, make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.tables import shown_sessions
from pgdrill.instruments.waits.readings import BLOCKED
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.tables import number

RANK = 70
_MIN_BLOCKED_SESSIONS = 0.5  # on average
_MIN_LATE_SHARE = 0.05
_MIN_DRAIN_SECONDS = 0.25


def find(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Finding | None:
    facts = []
    events = result.part(WAITS).events or []
    blocked = sum(share.sessions for share in events if (share.role, share.event) == ("listener", BLOCKED))
    if blocked >= _MIN_BLOCKED_SESSIONS:
        count = number(shown_sessions(blocked))
        facts.append(f"on average, {count} of them were blocked writing to a client that was not reading")
    delivery = result.delivery
    late = (delivery.backlog or 0) / (delivery.received or 1)
    if late >= _MIN_LATE_SHARE and (delivery.drain_seconds or 0) >= _MIN_DRAIN_SECONDS:
        longest = number(delivery.drain_seconds or 0)
        facts.append(f"{late:.0%} of notifications arrived after the load ended, up to {longest} s")
    if not facts:
        return None
    problem = f"Listeners fall behind: {'; '.join(facts)}. {QUEUE_KEEPS_UNREAD}"
    fix = "Have clients read as soon as data arrives, and leave listeners enough CPU."
    return make_finding("slow-listener", "warning", problem, fix)
