"""Each NOTIFY has many listeners to wake."""

from pgdrill.analysis.evidence import Evidence, quotient
from pgdrill.analysis.results import Result
from pgdrill.runs.schema import Notice

RANK = 60
_MANY = 10  # listeners for each NOTIFY
_NEEDED = 0.9  # of wake-ups


def find(result: Result, evidence: Evidence) -> Notice | None:
    signals = result.kill_by_cause.notify
    deliveries = quotient((load.delivery.received, load.notifications) for load in evidence.loads if load.delivery)
    if signals is not None and signals >= _MANY:
        fact = f"Each NOTIFY signals {signals:,.0f} listeners, one kill() after another"
    elif deliveries is not None and deliveries >= _MANY:
        fact = f"Each NOTIFY goes to {deliveries:,.0f} listeners"
    else:
        return None
    costs = result.per_notify
    cost = f", and costs the server {costs.cpu_us:,.0f} us of CPU" if costs.cpu_us else ""
    needed = costs.wakeups and costs.wasted_wakeups is not None and 1 - costs.wasted_wakeups / costs.wakeups >= _NEEDED
    return Notice(
        "fan-out",
        f"{fact}{cost}. Use fewer listening sessions, and fan out in the application."
        + (" Nearly every wake-up delivers, so PostgreSQL 19's targeted wake-ups would not help." if needed else ""),
    )
