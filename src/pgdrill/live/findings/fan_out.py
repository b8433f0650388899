"""Each NOTIFY has many listeners to wake."""

from pgdrill.benchmark.evidence.delivery import deliveries_per_notify
from pgdrill.instruments.bill.wakeups import likely_cores
from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Finding, Result
from pgdrill.live.evidence.sessions import by_party
from pgdrill.live.wording import finding, main_channels, parties
from pgdrill.postgres.versions import TARGETED_WAKEUPS_FROM

RANK = 60
_MANY = 10  # listeners for each NOTIFY
_NEEDED = 0.9  # of wake-ups
_HARMFUL_CORES = 0.25


def find(result: Result, evidence: Evidence) -> Finding | None:
    live, signals, rate = evidence.live, result.kill_by_cause.notify, result.notifications_per_second or 0
    deliveries = deliveries_per_notify(evidence)
    if live and deliveries is not None and deliveries < _MANY:
        return None  # they are woken for nothing, which is another finding
    if signals is not None and signals >= _MANY:
        woken, fact = signals, f"Each NOTIFY signals {signals:,.0f} listeners, one kill() after another"
    elif deliveries is not None and deliveries >= _MANY:
        woken, fact = deliveries, f"Each NOTIFY goes to {deliveries:,.0f} listeners"
    else:
        return None
    costs = result.per_notify
    cost = f", and costs the server {costs.cpu_us:,.0f} us of CPU" if costs.cpu_us else ""
    listeners = [one for one in live.sessions.values() if one.among_most_listeners] if live else []
    guilty = max(by_party(listeners).values(), key=len, default=[])
    needed = costs.wakeups and costs.wasted_wakeups is not None and 1 - costs.wasted_wakeups / costs.wakeups >= _NEEDED
    fix = "Use fewer listening sessions, and fan out in the application."
    if needed and evidence.build.major < TARGETED_WAKEUPS_FROM:
        fix += (
            f" Nearly every wake-up delivers, so PostgreSQL {TARGETED_WAKEUPS_FROM}'s targeted wake-ups would not help."
        )
    harm = likely_cores(result, woken * rate) >= _HARMFUL_CORES
    return finding(
        "fan-out",
        "warning" if harm else "info",
        f"{fact}{cost}." + (f" Most of them are {parties(guilty)}." if guilty else ""),
        fix if harm else "At this rate it does no harm.",
        when=(live.view.start, live.view.end) if live else (None, None),
        sessions=guilty,
        channels=main_channels(live.sessions.values()) if live else [],
    )
