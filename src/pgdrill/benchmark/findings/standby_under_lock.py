"""The commit lock's holder waits for a synchronous standby."""

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.limits import lock_profile, share_of
from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.instruments.waits.findings import STANDBY_ADVICE, standby_under_lock, standby_wait
from pgdrill.instruments.waits.summary import wait_samples

RANK = 5
_MIN_SHARE = 0.15  # of the lock's time


def find(result: BenchmarkResult, evidence: BenchmarkEvidence) -> Finding | None:
    if wait := standby_wait(wait_samples(evidence)):
        return standby_under_lock(wait)
    # A few samples of wait events can miss a standby that answers quickly. The holder's sleeps are all timed.
    profile = lock_profile(evidence) if result.limit.resource == "commit-lock" else None
    if not profile or (share := share_of(profile, "SyncRepWaitForLSN")) < _MIN_SHARE:
        return None
    problem = f"For {share:.0%} of the commit lock's time its holder waits for a synchronous standby, and others queue."
    return make_finding("standby-under-lock", "warning", problem, STANDBY_ADVICE)
