"""Each NOTIFY makes every worker run a query, and one of them gets the job."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live import fixes
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.herd import Herd, find_herd
from pgdrill.live.results import LiveResult
from pgdrill.live.sources import senders_on, with_sources
from pgdrill.live.wording import attribute, name_sessions, on_channels, rounded

RANK = 5
_FIX = (
    "Wake fewer workers. Run fewer processes that each do more jobs at once, and let one connection in each listen and "
    "claim jobs in batches. Or give each worker a channel of its own, and notify one of them for each job."
)
_READERS_FIX = (
    "If they all need the change, put it in the payload, or let one connection in each process listen and read it. "
    "If they compete for a job, wake only one."
)


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    if not (herd := find_herd(live)):
        return None
    problem = f"Each NOTIFY{on_channels([herd.channel])} wakes {name_sessions(herd.listeners)}, {_evidence(herd)}"
    fix = _FIX if herd.writing_share else _READERS_FIX
    if not herd.is_harmful:
        fix = "At this rate it does no harm."
    finding = make_finding("thundering-herd", "warning" if herd.is_harmful else "info", problem, fix)
    sessions = [*herd.listeners, *(session for session in herd.workers if not session.listening)]
    finding = attribute(finding, live.span, sessions, [herd.channel])
    sql = fixes.one_listener([herd.channel], live) if herd.is_harmful else []
    return with_sources(finding, senders_on([herd.channel], live), sql)


def _evidence(herd: Herd) -> str:
    if herd.statements_per_notify is None:
        text = "which all look for a job with SKIP LOCKED. By samples, they run roughly "
        text += f"{rounded(herd.statements_per_second, digits=1)} statements a second, and nearly all find nothing."
    else:
        outcome = (
            f"only {herd.writing_share:.0%} of them write anything" if herd.writing_share else "none of them writes"
        )
        text = (
            f"which then run {herd.statements_per_notify:,.0f} statements: {herd.statements_per_second:,.0f} a second, "
        )
        text += f"and {outcome}."
    if herd.cores:
        # The tables have the whole time, and the senders' CPU time too.
        when = "Their" if herd.statements_per_notify is None else "In a traced window, their"
        text += f" {when} backends alone take {herd.cores:.0%} of a core"
        if herd.cpu_us_per_notify:
            text += f", which is {herd.cpu_us_per_notify / 1000:,.1f} ms for each NOTIFY"
        text += "."
    return text
