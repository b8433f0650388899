"""Sessions queue up for the lock that puts notifications in commit order."""

from pgdrill.analysis.evidence import Evidence
from pgdrill.analysis.results import Result
from pgdrill.runs.schema import Notice

RANK = 30
_WAITERS = 2  # on average
_HANDOFFS = 0.5  # for each NOTIFY; it decides only where sessions were not sampled


def find(result: Result, evidence: Evidence) -> Notice | None:
    waiters, handoffs = result.waits.lock_waiters, result.kill_by_cause.lock_handoff
    if not (waiters >= _WAITERS if waiters is not None else (handoffs or 0) >= _HANDOFFS):
        return None
    facts = []
    if waiters is not None:
        facts.append(f"{waiters:.0f} sessions were waiting for it on average")
    wait, hold = result.waits.lock_wait, result.waits.lock_hold
    if wait and wait.mean_us and hold and hold.mean_us:
        facts.append(f"a commit waited {wait.mean_us / 1000:.2f} ms to hold it for {hold.mean_us:,.0f} us")
    if handoffs:
        facts.append(f"handing it on took {handoffs:.2f} kill() per NOTIFY")
    return Notice(
        "commit-lock",
        f"Commits that notify take turns on one lock: {'; '.join(facts)}. More sessions only lengthen the queue. "
        "Send many notifications in one transaction, or from a few sessions.",
    )
