"""A live server in a dozen numbers. The table of its load, `compare` and the metrics of a watch show these."""

from dataclasses import dataclass

from pgdrill.instruments.waits.summary import WAITS
from pgdrill.live.activity.view import Live
from pgdrill.live.results import LiveResult


@dataclass(frozen=True)
class KeyFigures:
    commits_per_second: float | None
    notifies_per_second: float | None
    notifies_per_commit: float | None
    deliveries_per_second: float | None
    listens_per_second: float | None
    mean_lock_waiters: float | None
    peak_lock_waiters: int | None
    listeners: int
    max_late_seconds: float | None
    peak_queue_percent: float | None
    cores: float | None
    cpu_us_per_notify: float | None

    def labelled(self) -> dict[str, float | None]:
        return {
            "commits a second": self.commits_per_second,
            "NOTIFY a second": self.notifies_per_second,
            "NOTIFY a notifying commit": self.notifies_per_commit,
            "deliveries a second": self.deliveries_per_second,
            "LISTEN a second": self.listens_per_second,
            "commit-lock waiters, mean": self.mean_lock_waiters,
            "commit-lock waiters, peak": self.peak_lock_waiters,
            "listeners": self.listeners,
            "latest listener, seconds": self.max_late_seconds,
            "queue at its fullest, %": self.peak_queue_percent,
            "cores of the whole server": self.cores,
            "CPU us per NOTIFY": self.cpu_us_per_notify,
        }


def key_figures(result: LiveResult, view: Live) -> KeyFigures:
    delays = [listener.late_seconds for listener in result.listeners if listener.late_seconds is not None]
    return KeyFigures(
        commits_per_second=view.rates.commits_per_second,
        notifies_per_second=result.notifications_per_second,
        notifies_per_commit=view.rates.notifies_per_commit,
        deliveries_per_second=view.rates.deliveries_per_second,
        listens_per_second=view.rates.listens_per_second,
        mean_lock_waiters=result.part(WAITS).lock_waiters,
        peak_lock_waiters=max((period.peak_waiters for period in view.periods), default=None),
        listeners=len(result.listeners),
        max_late_seconds=max(delays, default=None),
        peak_queue_percent=100 * view.queue.peak if view.queue else None,
        cores=view.rates.cores,
        cpu_us_per_notify=result.per_notify.cpu_us,
    )
