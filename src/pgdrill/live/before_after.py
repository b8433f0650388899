"""Two attaches side by side, as before and after a fix."""

from collections.abc import Callable

from msgspec import Struct

from pgdrill.errors import PgdrillError
from pgdrill.instruments.result import Result, Severity, Summary
from pgdrill.live.evidence.view import Live

_QUANTITIES: dict[str, Callable[[Result, Live], float | None]] = {
    "commits a second": lambda _, live: live.rates.commits_per_second,
    "NOTIFY a second": lambda result, _: result.notifications_per_second,
    "NOTIFY a notifying commit": lambda _, live: live.rates.notifies_per_commit,
    "deliveries a second": lambda _, live: live.rates.deliveries_per_second,
    "LISTEN a second": lambda _, live: live.rates.listens_per_second,
    "commit-lock waiters, mean": lambda result, _: result.waits.lock_waiters,
    "commit-lock waiters, peak": lambda _, live: max((one.peak_waiters for one in live.periods), default=None),
    "listeners": lambda result, _: len(result.listeners),
    "latest listener, seconds": lambda result, _: max(
        (one.late_seconds for one in result.listeners if one.late_seconds is not None), default=None
    ),
    "queue at its fullest, %": lambda _, live: 100 * live.queue.peak if live.queue else None,
    "cores of the whole server": lambda _, live: live.rates.cores,
    "CPU us per NOTIFY": lambda result, _: result.per_notify.cpu_us,
}


class Quantity(Struct):
    name: str
    before: float | None
    after: float | None


class FindingChange(Struct):
    id: str
    before: Severity | None
    after: Severity | None


class BeforeAfter(Struct):
    quantities: list[Quantity]
    findings: list[FindingChange]


def key_figures(summary: Summary) -> dict[str, float | None]:
    if not summary.live:
        raise PgdrillError("an attach that holds no finished measurement cannot be compared")
    return {name: read(summary.results[0], summary.live) for name, read in _QUANTITIES.items()}


def before_after(before: Summary, after: Summary) -> BeforeAfter:
    old, new = key_figures(before), key_figures(after)
    was, now = ({one.id: one.severity for one in side.results[0].findings} for side in (before, after))
    return BeforeAfter(
        [Quantity(name, old[name], new[name]) for name in old if (old[name], new[name]) != (None, None)],
        [FindingChange(name, was.get(name), now.get(name)) for name in was | now],
    )
