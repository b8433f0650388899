"""The results that only a live server has."""

from typing import ClassVar, Literal

from msgspec import Struct, field

from pgdrill.instruments.result import Result
from pgdrill.instruments.tables import shown_sessions
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.live.activity.strain import Strain
from pgdrill.live.activity.traffic import Channel, Listener
from pgdrill.live.activity.view import ServerActivity
from pgdrill.tables import inexact

LimitName = Literal["commit-lock", "cpu", "disk", "listeners"]


class Ceiling(Struct, frozen=True):
    """Notifying commits a second. Without probes they are not counted, and so neither is their ceiling."""

    low: float | None = None
    high: float | None = None


class Headroom(Struct, kw_only=True, frozen=True):
    limit: LimitName | None = None  # the nearest
    used: float | None = None  # the present rate over the likely ceiling
    used_low: float | None = None  # the range that the evidence allows for `used`
    used_high: float | None = None
    ceiling: Ceiling = Ceiling()


class LiveResult(Result, kw_only=True):
    shows_rates: ClassVar[bool] = True
    channels: list[Channel] = field(default_factory=list)
    listeners: list[Listener] = field(default_factory=list)
    headroom: Headroom = Headroom()

    @property
    def harmful_findings(self) -> list[str]:
        """The ids of the findings that are warnings or worse, with the worst first."""
        return [finding.id for finding in self.findings if finding.severity != "info"]

    def notify_rate(self, channels: list[str]) -> float:
        return sum(channel.notifies_per_second or 0 for channel in self.channels if channel.name in channels)


class KeyFigures:
    """A live server in a dozen numbers. Tables show `labelled`, and the metrics of a watch read the others."""

    def __init__(self, result: LiveResult, view: ServerActivity, strain: Strain) -> None:
        delays = [listener.late_seconds for listener in result.listeners if listener.late_seconds is not None]
        self.max_late_seconds = max(delays, default=None)
        self.commits_per_second = view.rates.commits_per_second
        self.peak_lock_waiters = max((period.peak_waiters for period in view.periods), default=None)
        self.listeners = len(result.listeners)
        waiters = result.part(WAITS).lock_waiters
        late = None if self.max_late_seconds is None else inexact(self.max_late_seconds, 0.1)
        self.labelled: dict[str, float | None] = {
            "commits a second": self.commits_per_second,
            "NOTIFY a second": result.notifications_per_second,
            "NOTIFY a notifying commit": view.rates.notifies_per_commit,
            "deliveries a second": view.rates.deliveries_per_second,
            "LISTEN a second": view.rates.listens_per_second,
            "commit-lock waiters, mean": None if waiters is None else shown_sessions(waiters),
            "commit-lock waiters, mean during pile-ups": shown_sessions(strain.waiters) if strain.is_partial else None,
            "commit-lock waiters, peak": self.peak_lock_waiters,
            "listeners": self.listeners,
            "latest listener, seconds": late,
            "queue at its fullest, %": 100 * view.queue.peak if view.queue else None,
            "cores of the whole server": view.host.cpu.server if view.host else view.rates.cores,
            "nearest limit used, %": None if result.headroom.used is None else round(100 * result.headroom.used),
            "CPU us per NOTIFY": result.per_notify.cpu_us,
        }
