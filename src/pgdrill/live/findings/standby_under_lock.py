"""The commit lock's holder waits for a synchronous standby."""

from collections import Counter

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Finding, Result
from pgdrill.instruments.waits.summary import wait_samples
from pgdrill.live.evidence.lock_causes import contenders, waiting_for_standby
from pgdrill.live.wording import finding, main_channels, parties
from pgdrill.runs.clock import clock

RANK = 5
_HUNG_SECONDS = 1


def find(result: Result, evidence: Evidence) -> Finding | None:
    if not (looks := waiting_for_standby(wait_samples(evidence))):
        return None
    [(pid, _)] = Counter(look.lock_holder for look in looks).most_common(1)
    held = [look for look in looks if look.lock_holder == pid]
    hung = 2 * len(held) > len(looks) and held[-1].at - held[0].at >= _HUNG_SECONDS
    peak, live = max(look.lock_waiters for look in looks), evidence.live
    if live and not (hung or live.view.pileups):
        return None
    guilty = (
        [] if not live else [one for one in live.sessions.values() if one.who.pid == pid] if hung else contenders(live)
    )
    who = parties(guilty) or "a session"
    if hung:
        problem = (
            f"A synchronous standby does not answer. Since {clock(held[0].at)} UTC or earlier, {who} has waited for it "
            f"while holding the commit lock, so every commit that notifies hangs, even one that writes nothing: up to "
            f"{peak} of them."
        )
        fix = (
            "Bring the standby back (see pg_stat_replication), or take it out of synchronous_standby_names and reload. "
            "Ending that session only lets the next one hang."
        )
    else:
        problem = (
            f"The commit lock is held while a commit waits for a synchronous standby, so {who} can commit only one "
            f"round trip at a time. Up to {peak} sessions were waiting."
        )
        fix = (
            "Find out why the standby is slow (see pg_stat_replication). Notify in a transaction of its own after the "
            "write, which does not wait for the standby."
        )
    return finding(
        "standby-under-lock",
        "critical" if hung else "warning",
        problem,
        fix,
        when=(looks[0].at, looks[-1].at) if live else (None, None),
        sessions=guilty,
        channels=main_channels(guilty),
    )
