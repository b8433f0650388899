"""Connect to a live server and record windows of it. Nobody tells pgdrill its load, so probes and SQL find that out."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psycopg

from pgdrill import __version__
from pgdrill.capture.engine import Recording, attached, counting
from pgdrill.capture.group import RecorderGroup
from pgdrill.capture.recorder import Setup
from pgdrill.capture.window import Window
from pgdrill.errors import Interrupted, PgdrillError, Unavailable
from pgdrill.instruments.host.machine import describe_host
from pgdrill.instruments.host.sampler import HostRecorder
from pgdrill.instruments.sessions.tracker import SessionRecorder, SessionTracker
from pgdrill.instruments.sources.recorder import SourceRecorder
from pgdrill.instruments.traffic.reactions import ReactionCounter
from pgdrill.instruments.traffic.readings import HERD_LISTENERS
from pgdrill.instruments.traffic.recorders import DeliveryProbe, ListenerProbe, NotifyProbe, StandingProbe
from pgdrill.instruments.waits.sampler import SamplerThread
from pgdrill.postgres.servers import describe
from pgdrill.postgres.servers.guarded_sql import TIMEOUT_ERRORS, Session
from pgdrill.postgres.servers.locate import cluster_id, find_postmaster, find_postmaster_again, verify_postmaster
from pgdrill.postgres.servers.login import Login
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.postgres.servers.target import Target
from pgdrill.postgres.versions import TARGETED_WAKEUPS_FROM
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, Load, Manifest, Notice, Role, ScenarioInfo

CELL = Cell(scenario="attach", build="server")
_CHECK_SECONDS = 1
_INTERVAL_PER_SESSION = 0.0005  # seconds between samples
_UNREAD_LISTENER_LIST = (
    "the server's list of listeners could not be read: the role needs pg_read_all_stats, or the release is too new. "
    "Only listeners that were woken are counted"
)


class Intervals(NamedTuple):
    """The seconds between two samples of each."""

    sessions: float
    queue: float  # and the server's counters
    host: float


class ServerLost(PgdrillError):
    """pgdrill's session has ended, or the server has refused one of its queries."""


class StandingProbes:
    """Keeps the probes that count notifications attached between windows, while the server can afford them."""

    def __init__(self, target: Target, tracker: SessionTracker) -> None:
        self.group = RecorderGroup()
        self._setup, self._tracker = Setup(target), tracker
        self._probes: dict[type[StandingProbe], StandingProbe] = {}  # the last of each kind, attached or not

    @property
    def attached(self) -> list[StandingProbe]:
        return [probe for probe in self._probes.values() if probe in self.group.recorders]

    @property
    def finds_listeners(self) -> bool:
        """Whether the probe for listeners works. It may be detached for its cost."""
        probe = self._probes.get(ListenerProbe)
        return bool(probe and (probe in self.attached or probe.is_expensive))

    def attach_missing(self) -> None:
        """Attach the probes, between windows. A probe that has failed once is not tried again."""
        kinds: list[type[StandingProbe]] = [NotifyProbe, DeliveryProbe]
        if not self._tracker.knows_all_listeners:
            kinds.append(ListenerProbe)
        present = [type(probe) for probe in self.attached]
        missing = [kind for kind in kinds if kind not in present and kind.tags[0] not in self.group.not_measured]
        self._probes |= {kind: kind(self._setup, self._tracker.pids.to_sql_pid, self._tracker.mask) for kind in missing}
        self.group.attach(self._probes[kind] for kind in missing)

    def detach_expensive_probes(self, *, keep_notify_count: bool = False) -> None:
        for probe in self.attached:
            if probe.is_expensive and not (keep_notify_count and isinstance(probe, NotifyProbe)):
                self.group.remove(probe)

    def detach_all(self) -> None:
        for probe in self.attached:
            self.group.remove(probe)

    @contextlib.contextmanager
    def detached(self) -> Iterator[None]:
        self.detach_all()
        yield
        self.attach_missing()

    def close(self) -> None:
        """Detach all probes, and forget which ones failed."""
        self.group.close()
        self.group = RecorderGroup()


class LiveServer:
    def __init__(
        self,
        target: Target,
        manifest: Manifest,
        tracker: SessionTracker,
        sampler: SamplerThread,
        host: HostRecorder,
        sources: SourceRecorder,
    ) -> None:
        self.target = target
        self.manifest = manifest  # all that is known of the server without running a tool
        self.probes, self.sources = StandingProbes(target, tracker), sources
        self.notifies_per_second = 0.0  # when they were last counted
        self.transactions_per_second = 0.0  # roughly; each wake-up of a listener is a transaction too
        self.interruption: Interrupted | None = None  # The caller raises this after it stores the cut-short window.
        self._tracker, self._sampler, self._host = tracker, sampler, host
        self._sessions = SessionRecorder(Setup(target), tracker, sampler)

    def record(self, window: Window, setup: Setup, run: Run, name: str) -> Capture:
        """Record a window with its own recorders, the standing probes and SQL."""
        self._sampler.raise_if_failed()
        with contextlib.closing(Recording(window, setup, CELL, run, name)) as recording:
            if self.target.major >= TARGETED_WAKEUPS_FROM and not self._tracker.knows_all_listeners:
                recording.capture.not_measured["idle listeners"] = _UNREAD_LISTENER_LIST
            with attached([recording]), counting([recording]):
                load = self._measure_load(setup.target, setup.seconds)
            roles = self._include_probes(recording, load)
            self._include_samples(recording, load)
            roles |= {pid: role for pid, role in self._sessions.roles.items() if role == "listener" or pid not in roles}
            if self._tracker.knows_all_listeners or self.probes.finds_listeners:
                counts = Counter(roles.values())
                load.clients, load.listeners = counts["notifier"], counts["listener"]
            self.transactions_per_second = self.notifies_per_second * (1 + (load.listeners or 0))
            return recording.read(load, roles)

    def reactions_window(self) -> Window | None:
        """Return the window that counts statements, if several listeners' applications run any. It is expensive."""
        if self._tracker.count_working_listeners() < HERD_LISTENERS or not self.notifies_per_second:
            return None
        counter = partial(ReactionCounter, to_sql_pid=self._tracker.pids.to_sql_pid)
        return Window("reactions", (counter,), pass_name="reactions")

    def record_samples(self, window: Window, seconds: float | None) -> Capture:
        """Record a window with samples alone, which writes no file. With None, return at once what they have seen."""
        recording = Recording(window, Setup(self.target), CELL, Run(Path(), self.manifest, {}, []), window.name)
        load = None
        if seconds is not None:
            with counting([recording]):
                self._wait(seconds)
            load = Load(seconds=seconds, transactions=None, notifications=None)
        self._include_samples(recording, load)
        return recording.read(load, {})

    def _include_samples(self, recording: Recording, load: Load | None) -> None:
        recording.include(RecorderGroup([self._sessions, self.sources, self._host]), load)
        recording.capture.not_measured |= self.sources.not_measured | self._host.not_measured

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._sampler.stopped.wait(min(left, _CHECK_SECONDS))
            self._sampler.raise_if_failed()
            self.probes.group.check()

    def _measure_load(self, target: Target, seconds: float) -> Load:
        """Wait for the window to pass, and return its length and the server's CPU time."""
        started = time.monotonic()
        cpu_before, metered = target.cpu_seconds(), time.monotonic()
        try:
            self._wait(seconds)
        except Interrupted as interruption:
            self.interruption = interruption
        cpu_after, ended = target.cpu_seconds(), time.monotonic()
        # pg_stat_database cannot give transactions: it lags by seconds, and counts each listener's wake-up as one.
        load = Load(seconds=ended - started, transactions=None, notifications=None)
        if cpu_before is not None and cpu_after is not None:
            # Listing a thousand backends takes a while, in which notifications were already being counted.
            load.cpu_seconds = (cpu_after - cpu_before) * load.seconds / (ended - metered)
        return load

    def _include_probes(self, recording: Recording, load: Load) -> dict[int, Role]:
        """Add the standing probes' readings, and their count of NOTIFY. Return the roles that they saw."""
        recording.include(self.probes.group, load)
        roles: dict[int, Role] = {}
        for probe in self.probes.attached:
            roles |= probe.roles
            if isinstance(probe, NotifyProbe):
                load.notifications, load.estimated = probe.notifies, probe.has_repeats
                self.notifies_per_second = probe.notifies / load.seconds
        self._tracker.note_roles(roles)
        return roles


@contextlib.contextmanager
def connect_server(
    login: Login, pid: int | None, mask: NameMasker, intervals: Intervals, *, reconnect: bool = False
) -> Iterator[LiveServer]:
    """Open a session, and sample in the background. With `reconnect`, a restart may have made `pid` stale."""
    with contextlib.closing(login.connect()) as session, server_errors():
        build, warnings = describe.describe_build(session, CELL.build), describe.sql_limits(session)
        try:
            target = Target(login.connect, build.major, _find_postmaster(session, pid, reconnect))
        except Unavailable as error:
            target = Target(login.connect, build.major, None, unreachable=str(error))
            text = f"Only SQL could be used, because {error}. The host shown is pgdrill's."
            warnings.append(Notice("sql-only", text))
        manifest = Manifest(
            kind="attach",
            pgdrill=__version__,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            command=[],
            host=describe_host(),
            builds=[build],
            scenarios=[ScenarioInfo(name=CELL.scenario, description="A live server, under its own load.")],
            settings=describe.read_settings(session),
            cluster_id=cluster_id(target.postmaster) if target.postmaster else None,
            warnings=warnings,
        )
        tracker = SessionTracker(session, target, mask)
        with contextlib.suppress(*TIMEOUT_ERRORS):
            tracker.sample()
        sampler = SamplerThread(tracker, intervals.sessions, intervals.queue, _INTERVAL_PER_SESSION)
        host = HostRecorder(Setup(target), tracker.labels, mask)
        sources = SourceRecorder(Setup(target), tracker, session, login.connect)
        with sampler.running(), host.sampling(intervals.host):
            yield LiveServer(target, manifest, tracker, sampler, host, sources)


def _find_postmaster(session: Session, pid: int | None, reconnect: bool) -> int:
    if not pid:
        return find_postmaster(session)
    return find_postmaster_again(session) if reconnect else verify_postmaster(session, pid)


@contextlib.contextmanager
def server_errors() -> Iterator[None]:
    """Turn an error of the session into ServerLost."""
    try:
        yield
    except psycopg.Error as error:
        message = error.diag.message_primary or str(error).partition("\n")[0]
        is_lost = error.sqlstate is None or error.sqlstate.startswith(("08", "57P"))
        problem = "the server stopped, restarted or ended pgdrill's session" if is_lost else "the server refused"
        raise ServerLost(f"{problem}: {message}") from None
