"""Sessions queue up for the lock that puts notifications in commit order."""

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.tables import shown_sessions
from pgdrill.instruments.waits.findings import BATCH_ADVICE, COMMIT_LOCK_PROBLEM, timed_lock_facts
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.tables import number

RANK = 30
_MIN_WAITERS = 2  # on average
_MIN_HANDOFFS = 0.5  # for each NOTIFY; this decides only where sessions were not sampled


def find(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Finding | None:
    waiters = result.part(WAITS).lock_waiters
    is_contended = _handoffs_show_a_queue(result) if waiters is None else waiters >= _MIN_WAITERS
    if not is_contended:
        return None
    facts = [] if waiters is None else [f"{number(shown_sessions(waiters))} sessions were waiting for it on average"]
    slowing, cost = "", result.passes.get(result.part(WAITS).lock_pass)
    if cost and cost.latency_ms and result.latency_ms and cost.latency_ms > result.latency_ms:
        slowing = f", when a transaction took {number(cost.latency_ms)} ms"
    facts += timed_lock_facts(result, slowing)
    if handoffs := result.part(WAITS).lock_handoff_kills:
        facts.append(_handoff_fact(handoffs, result.kill_by_cause.lock_handoff or handoffs))
    return make_finding("commit-lock", "warning", f"{COMMIT_LOCK_PROBLEM}: {'; '.join(facts)}.", BATCH_ADVICE)


def _handoff_fact(commit_lock: float, all_locks: float) -> str:
    """The bill counts the hand-offs of all locks. Where that is another figure, give both."""
    if number(commit_lock) == number(all_locks):
        return f"handing it on took {number(commit_lock)} kill() per NOTIFY"
    return f"handing it on took {number(commit_lock)} of the {number(all_locks)} kill() per NOTIFY that hand a lock on"


def _handoffs_show_a_queue(result: BenchmarkResult) -> bool:
    """Tell whether the commit lock is handed on often, and more often than all other locks together.

    A session that waited for a row often reaches the commit lock before the row's last holder has let go of it. The
    commit lock is then handed on too, but the queue is at the row.
    """
    commit_lock = result.part(WAITS).lock_handoff_kills or 0
    all_locks = result.kill_by_cause.lock_handoff or 0
    return commit_lock >= _MIN_HANDOFFS and commit_lock > all_locks / 2
