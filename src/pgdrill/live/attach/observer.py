"""Find out what a live server's load was in each window: in `collect`, pgbench and the client say so."""

import contextlib
import time
from collections.abc import Iterator

from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import Recording
from pgdrill.errors import Interrupted, Unavailable
from pgdrill.instruments.sessions.tracker import SessionTracker, roles_of
from pgdrill.instruments.traffic.recorders import (
    DeliveryTap,
    ListenerTap,
    NotifyTap,
    Tap,
    read_deliveries,
    read_traffic,
)
from pgdrill.instruments.waits.sampler import SamplerThread
from pgdrill.postgres.servers.target import Roles, Target
from pgdrill.runs.schema import Capture, Cell, Load, Notice, Role, WaitEvents
from pgdrill.runs.writer import RunWriter

CELL = Cell(scenario="attach", build="server")

_CHECK_SECONDS = 1
_REPEATS = Notice(
    "repeated-notifies",
    "Some transactions call NOTIFY several times. Figures are per call, and PostgreSQL sends fewer notifications than "
    "that if a transaction repeats a channel and payload.",
)


class Observer:
    """What is known of the load, carried from one window to the next."""

    def __init__(self, target: Target, tracker: SessionTracker, sampler_thread: SamplerThread) -> None:
        self.target = target
        self.tracker = tracker
        self.sampler_thread = sampler_thread
        self.rate = 0.0
        """NOTIFY a second, when last counted."""
        self.interruption: Interrupted | None = None
        """That cut the last window short. It is the caller's to raise, once that window is kept."""
        self._taps: dict[type[Tap], Tap] = {}
        self._dear: set[type[Tap]] = set()
        self._gaps: dict[str, str] = {}

    @contextlib.contextmanager
    def tapping(self) -> Iterator[None]:
        """No tap is left after the block."""
        try:
            yield
        finally:
            self._remove(*self._taps)
            self._gaps = {}

    def add_taps(self, writer: RunWriter) -> None:
        """Between windows, attach those that are missing."""
        kinds = [NotifyTap, DeliveryTap, *([] if self.tracker.knows_all_listeners else [ListenerTap])]
        new = [kind for kind in kinds if kind not in self._taps and kind.tags[0] not in self._gaps]
        for kind in new:
            self._taps[kind] = kind(Recording(self.target, writer, "", Capture(cell=CELL, pass_name="", load=None), 0))
        for step in (Tap.launch, Tap.wait_ready):
            for kind in filter(self._taps.__contains__, new):
                try:
                    step(self._taps[kind])
                except Unavailable as error:
                    self._gaps[kind.tags[0]] = str(error)
                    self._remove(kind)

    @contextlib.contextmanager
    def untapped(self, writer: RunWriter) -> Iterator[None]:
        """No tap is attached within the block. Afterwards they are attached again."""
        self._remove(*self._taps)
        yield
        self.add_taps(writer)

    def remove_dear_taps(self, *, but_the_count: bool = False) -> None:
        self._remove(*(kind for kind in self._taps if kind in self._dear and not (but_the_count and kind is NotifyTap)))

    def let_pass(self, target: Target, seconds: float) -> Load:
        """Let a window pass. `account` then fills in the count."""
        started = time.monotonic()
        cpu_before, metered = target.cpu_seconds(), time.monotonic()
        try:
            while (left := metered + seconds - time.monotonic()) > 0:
                self.sampler_thread.over.wait(min(left, _CHECK_SECONDS))
                self.sampler_thread.raise_if_failed()
                for tap in self._taps.values():
                    tap.check()
        except Interrupted as interruption:
            self.interruption = interruption
        cpu_after, ended = target.cpu_seconds(), time.monotonic()
        # pg_stat_database cannot give transactions: it lags by seconds, and counts each listener's wake-up as one.
        load = Load(seconds=ended - started, transactions=None, notifications=None)
        if cpu_before is not None and cpu_after is not None:
            # Listing a thousand backends takes a while, in which notifications were already being counted.
            load.cpu_seconds = (cpu_after - cpu_before) * load.seconds / (ended - metered)
        return load

    def account(self, capture: Capture, load: Load) -> Roles:
        """Add what the taps and SQL saw of the window that has just closed. Returns its roles, by the host's pids."""
        capture.not_measured |= self._gaps
        probed: dict[int, Role] = {}
        for kind, tap in self._taps.items():
            maps, warnings = tap.take()
            capture.warnings += warnings
            (self._dear.add if tap.events(maps) > tap.affordable * load.seconds else self._dear.discard)(kind)
            probed |= self._read(kind, maps, capture, load)
        to_sql, to_host = self.tracker.pids.of_sql, self.tracker.pids.of_host
        self.tracker.mark(
            listeners=(to_sql(pid) for pid, role in probed.items() if role == "listener"),
            notifiers=(to_sql(pid) for pid, role in probed.items() if role == "notifier"),
        )
        seen = {to_host(pid): role for pid, role in self.add_looks(capture, load.seconds).items()}
        roles = probed | {pid: role for pid, role in seen.items() if role == "listener" or pid not in probed}
        if self.tracker.knows_all_listeners or ListenerTap in self._taps or ListenerTap in self._dear:
            load.clients, load.listeners = (list(roles.values()).count(role) for role in ("notifier", "listener"))
        return roles

    def add_looks(self, capture: Capture, seconds: float) -> Roles:
        """Add what SQL saw since the last call. Returns its roles."""
        sessions, stuck = self.tracker.take(stuck_from=min(seconds, _CHECK_SECONDS))
        roles = roles_of(sessions)
        capture.readings += [stuck, sessions]
        if samples := self.sampler_thread.take(lambda pid: roles.get(pid, "other")):
            capture.readings.append(WaitEvents(samples=samples))
        return roles

    def _read(self, kind: type[Tap], maps: Maps, capture: Capture, load: Load) -> dict[int, Role]:
        def having(name: str, role: Role) -> dict[int, Role]:
            return {int(key.partition(",")[0]): role for key in maps.entries(name)}

        to_sql, name = self.tracker.pids.of_sql, self.tracker.name
        if kind is ListenerTap:
            return having("@listeners", "listener")
        if kind is DeliveryTap:
            capture.readings.append(read_deliveries(maps, to_sql, name))
            return having("@delivered_on", "listener")
        capture.readings.append(traffic := read_traffic(maps, to_sql, name))
        load.notifications = maps.scalar("@all_notifies")
        load.estimated = max(traffic.largest.values(), default=0) > 1
        capture.warnings += [_REPEATS] * load.estimated
        self.rate = load.notifications / load.seconds
        return having("@notifies", "notifier") | having("@listens", "listener")

    def _remove(self, *kinds: type[Tap]) -> None:
        taps = [self._taps.pop(kind) for kind in kinds]
        for tap in taps:
            tap.resources.close()
