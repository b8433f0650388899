"""Record windows of a live server. Nobody tells pgdrill its load, so probes and SQL find that out."""

import contextlib
import time
from collections import Counter
from pathlib import Path

from pgdrill.capture.engine import Recording, attached, counting
from pgdrill.capture.group import RecorderGroup
from pgdrill.capture.recorder import Setup
from pgdrill.capture.window import Window
from pgdrill.errors import Interrupted
from pgdrill.instruments.sessions.recorder import SessionRecorder
from pgdrill.instruments.sessions.tracker import SessionTracker
from pgdrill.instruments.traffic.recorders import NotifyProbe
from pgdrill.instruments.waits.sampler import SamplerThread
from pgdrill.live.attach.probes import StandingProbes
from pgdrill.postgres.servers.target import Target
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, Load, Manifest, Role

CELL = Cell(scenario="attach", build="server")
_CHECK_SECONDS = 1


class LiveServer:
    def __init__(self, target: Target, manifest: Manifest, tracker: SessionTracker, sampler: SamplerThread) -> None:
        self.target = target
        self.manifest = manifest
        """All that can be said of the server without running a tool."""
        self.probes = StandingProbes(target, tracker)
        self.notifies_per_second = 0.0
        """When they were last counted."""
        self.interruption: Interrupted | None = None
        """The signal that cut the last window short. The caller raises it, once it has stored that window."""
        self._tracker, self._sampler = tracker, sampler
        self._sessions = SessionRecorder(Setup(target), tracker, sampler)

    def record(self, window: Window, setup: Setup, run: Run, name: str) -> Capture:
        """Record a window with its own recorders, the standing probes and SQL."""
        self._sampler.raise_if_failed()
        with contextlib.closing(Recording(window, setup, CELL, run, name)) as recording:
            with attached([recording]), counting([recording]):
                load = self._measure_load(setup.target, setup.seconds)
            probed = self._include_probes(recording, load)
            recording.include(RecorderGroup([self._sessions]), load)
            roles = probed | {
                pid: role for pid, role in self._sessions.roles.items() if role == "listener" or pid not in probed
            }
            if self._tracker.knows_all_listeners or self.probes.finds_listeners:
                counts = Counter(roles.values())
                load.clients, load.listeners = counts["notifier"], counts["listener"]
            return recording.read(load, roles)

    def record_sql(self, window: Window, seconds: float | None) -> Capture:
        """Record a window with SQL alone, which writes no file. With None, return at once what SQL has seen."""
        recording = Recording(window, Setup(self.target), CELL, Run(Path(), self.manifest, {}, []), window.name)
        load = None
        if seconds is not None:
            with counting([recording]):
                self._wait(seconds)
            load = Load(seconds=seconds, transactions=None, notifications=None)
        recording.include(RecorderGroup([self._sessions]), load)
        return recording.read(load, {})

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._sampler.over.wait(min(left, _CHECK_SECONDS))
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
        to_sql = self._tracker.pids.to_sql_pid
        self._tracker.mark(
            listeners=(to_sql(pid) for pid, role in roles.items() if role == "listener"),
            notifiers=(to_sql(pid) for pid, role in roles.items() if role == "notifier"),
        )
        return roles
