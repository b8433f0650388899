"""Find out what a live server's load was in each window: in `collect`, pgbench and the client say so."""

import time

from pgdrill.collect.attach.census import Census
from pgdrill.collect.attach.counter import NotifyCounter
from pgdrill.collect.collectors import gate
from pgdrill.collect.collectors.base import Collector, Recording
from pgdrill.collect.collectors.bpftrace import ProbeCollector
from pgdrill.collect.collectors.probe_output import Maps
from pgdrill.collect.lookout import Lookout
from pgdrill.collect.target import Roles, Target
from pgdrill.errors import Unavailable
from pgdrill.runs.schema import Load, StuckSessions, WaitEvents

_CENSUS_SECONDS = 1
_GLANCE_SECONDS = 0.2


class Observer:
    """What is known of the load, carried from one window to the next."""

    def __init__(self, census: Census, lookout: Lookout, counter: NotifyCounter | Unavailable) -> None:
        self.census = census
        self.lookout = lookout
        self.counter = counter
        self.rate = 0.0
        """NOTIFY a second, when last counted."""
        self.surveyed = False
        """Whether a probe has seen who listens."""
        self.calls_are_notifications = False

    def glance(self) -> None:
        """Learn enough to choose the first window's length."""
        self.census.look()
        if isinstance(self.counter, NotifyCounter):
            gate.toggle()
            time.sleep(_GLANCE_SECONDS)
            gate.toggle()
            self.rate = self.counter.take().calls / _GLANCE_SECONDS

    def watch(self, target: Target, seconds: float) -> tuple[Load, Roles]:
        """Let a window pass. `LoadReader` then fills in the count and the roles."""
        started = time.monotonic()
        cpu_before, metered = target.cpu_seconds(), time.monotonic()
        while (left := metered + seconds - time.monotonic()) > 0:
            self.lookout.over.wait(min(left, _CENSUS_SECONDS))
            self.lookout.check()
            if left > _CENSUS_SECONDS:
                self.census.look()
        cpu_after, ended = target.cpu_seconds(), time.monotonic()
        # pg_stat_database cannot give transactions: it lags by seconds, and counts each listener's wake-up as one.
        load = Load(seconds=ended - started, transactions=None, notifications=None)
        if cpu_before is not None and cpu_after is not None:
            # Listing a thousand backends takes a while, in which notifications were already being counted.
            load.cpu_seconds = (cpu_after - cpu_before) * load.seconds / (ended - metered)
        return load, {}


class Survey(ProbeCollector):
    """Learns who listens, and whether calls of NOTIFY are as many as notifications."""

    tags = ("listeners",)
    probe = "sessions.bt"
    keys_per_process = 2

    def __init__(self, recording: Recording, observer: Observer) -> None:
        super().__init__(recording)
        self._observer = observer

    def interpret(self, maps: Maps) -> None:
        observer = self._observer
        woken = {pid for (pid,) in maps.counts("@listeners")}
        if woken or maps.scalar("@commits"):
            observer.census.listeners = woken  # afresh, since a session may have stopped listening
            observer.surveyed = True
        observer.calls_are_notifications = maps.scalar("@commits") > 0 and not maps.scalar("@repeats")
        if maps.scalar("@repeats"):
            self.recording.warn(
                "repeated-notifies",
                "Some transactions call NOTIFY several times, or roll back. Figures are per call, and PostgreSQL "
                "sends fewer notifications than that if a transaction repeats a channel and payload.",
            )


class LoadReader(Collector):
    """Gives a window its count, roles and SQL readings. It goes before the collectors that need them."""

    tags = ("wait-events", "stuck-sessions")

    def __init__(self, recording: Recording, observer: Observer) -> None:
        super().__init__(recording)
        self._observer = observer

    def check(self) -> None:
        self._observer.lookout.check()
        if isinstance(self._observer.counter, NotifyCounter):
            self._observer.counter.check()

    def read(self) -> None:
        observer, census, capture = self._observer, self._observer.census, self.recording.capture
        load = capture.load
        assert load
        census.look()
        if isinstance(observer.counter, NotifyCounter):
            tally = observer.counter.take()
            census.notifiers |= tally.notifiers
            census.listeners |= tally.new_listeners
            observer.rate = tally.calls / load.seconds
            load.notifications = tally.calls
            load.estimated = tally.calls > 0 and not observer.calls_are_notifications
        else:
            capture.not_measured["notifications"] = str(observer.counter)
        self.recording.roles.update(census.roles())
        census.forget_the_departed()
        if observer.surveyed:
            load.clients, load.listeners = len(census.notifiers), len(census.listeners)
        capture.readings.append(StuckSessions(sessions=census.stuck(at_least=load.seconds)))
        if samples := observer.lookout.take(self.recording.role):
            capture.readings.append(WaitEvents(samples=samples))
