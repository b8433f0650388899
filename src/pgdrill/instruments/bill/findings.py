"""The findings about waking listeners, as far as they are the same for a benchmark and a live server."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding, Result
from pgdrill.postgres.versions import TARGETED_WAKEUPS_FROM
from pgdrill.tables import number

MANY_LISTENERS = 10  # for each NOTIFY
WASTED_SHARE = 0.5  # of wake-ups
HARMFUL_WASTED_CORES = 0.1
_HARMFUL_FAN_OUT_CORES = 0.25
_USEFUL_SHARE = 0.9  # of wake-ups
_TYPICAL_WAKEUP_US = 25
_TARGETED_RELEASE = f"PostgreSQL {TARGETED_WAKEUPS_FROM}"
_HARMLESS = "At this rate it does no harm."


def fan_out(result: Result, deliveries_per_notify: float | None, major: int) -> Finding | None:
    signals, costs = result.kill_by_cause.notify, result.per_notify
    if signals is not None and signals >= MANY_LISTENERS:
        woken, problem = signals, f"Each NOTIFY signals {number(signals)} listeners, one kill() after another"
    elif deliveries_per_notify is not None and deliveries_per_notify >= MANY_LISTENERS:
        woken, problem = deliveries_per_notify, f"Each NOTIFY goes to {deliveries_per_notify:,.0f} listeners"
    else:
        return None
    problem += f", and costs the server {number(costs.cpu_us)} us of CPU." if costs.cpu_us else "."
    if likely_cores(result, woken * (result.notifications_per_second or 0)) < _HARMFUL_FAN_OUT_CORES:
        return make_finding("fan-out", "info", problem, _HARMLESS)
    fix = "Use fewer listening sessions, and fan out in the application."
    wakeups, wasted = costs.wakeups, costs.wasted_wakeups
    if wakeups and wasted is not None and 1 - wasted / wakeups >= _USEFUL_SHARE and major < TARGETED_WAKEUPS_FROM:
        fix += f" Nearly every wake-up delivers, so {_TARGETED_RELEASE}'s targeted wake-ups would not help."
    return make_finding("fan-out", "warning", problem, fix)


def wasted_wakeups(result: Result, major: int) -> Finding | None:
    wakeups, wasted = result.per_notify.wakeups, result.per_notify.wasted_wakeups
    if not wakeups or wasted is None or wasted < max(1, WASTED_SHARE * wakeups):
        return None
    share, rate = wasted / wakeups, result.notifications_per_second or 0
    cause = "listens to other channels" if major < TARGETED_WAKEUPS_FROM else "had fallen behind on other channels"
    problem = (
        f"{share:.0%} of listeners' wake-ups were wasted: {number(wasted)} times per NOTIFY, a listener woke and "
        f"had nothing to deliver. Either it {cause}, or an earlier wake-up had delivered the notification."
    )
    if cores := _listeners_cores(result):
        problem += f" Listeners used {cores:.0%} of a core to wake up and read the queue."
    if share * likely_cores(result, wakeups * rate) < HARMFUL_WASTED_CORES:
        return make_finding("wasted-wakeups", "info", problem, _HARMLESS)
    return make_finding("wasted-wakeups", "warning", problem, wasted_wakeups_advice(major))


def wasted_wakeups_advice(major: int) -> str:
    advice = "Let a few sessions listen, and pass the messages on."
    if major < TARGETED_WAKEUPS_FROM:
        advice += (
            f" {_TARGETED_RELEASE} would help this load: it wakes only a channel's own listeners, "
            "and none that has a wake-up pending."
        )
    return advice


def likely_cores(result: Result, wakeups_per_second: float) -> float:
    """Return the cores that listeners use, or else a guess. Use it to decide on harm, and never show it."""
    return _listeners_cores(result) or wakeups_per_second * _TYPICAL_WAKEUP_US / 1e6


def _listeners_cores(result: Result) -> float:
    """Return the cores that listeners use, or 0 if that was not measured."""
    cpu_us = result.bill.roles["listener"].costs.cpu_us if result.bill else None
    return (cpu_us or 0) * (result.notifications_per_second or 0) / 1e6
