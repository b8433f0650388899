"""Sample a server without probes, keep the last minute, and write it out with a brief trace when a finding starts."""

import contextlib
import copy
import math
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from pgdrill.capture.window import Window
from pgdrill.errors import PgdrillError
from pgdrill.live.attach.run import Rounds
from pgdrill.live.attach.schedule import LIGHT_PASSES, Schedule
from pgdrill.live.attach.server import Intervals, LiveServer, ServerLost, connect_server
from pgdrill.live.incident.span import UNTRACED_WINDOW
from pgdrill.live.recent import HISTORY_PASS
from pgdrill.live.summary import summarize_live
from pgdrill.live.watch.history import History, Status
from pgdrill.live.watch.incidents import IncidentStore
from pgdrill.live.watch.metrics import Metrics
from pgdrill.live.watch.screen import Screen
from pgdrill.postgres.servers.login import Login
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Notice
from pgdrill.runs.writer import RunWriter, write_run
from pgdrill.system import process, progress

_INTERVALS = Intervals(sessions=1, queue=2, host=1)
_WINDOW_SECONDS = 3
_TRACE_SECONDS, _TRACE_INTERVAL = 6, 300  # The interval is the fewest seconds between two traces.
_FORGET_SECONDS = 60  # without a finding, before it counts as new again
_RECONNECT_SECONDS, _REWRITE_SECONDS = 2, 15
_HISTORY = Window("history", pass_name=HISTORY_PASS)
_UNTRACED = f"This incident was not traced, since another was within the last {_TRACE_INTERVAL // 60} minutes."


@dataclass
class FlightRecorder:
    login: Login
    pid: int | None
    mask: NameMasker
    command: list[str]
    incidents: IncidentStore | None  # Without one, nothing is traced or written.
    metrics: Metrics
    screen: Screen | None = None
    _last_held: dict[str, float] = field(default_factory=dict)  # for each finding that already has its incident
    _traced_at: float = -math.inf
    _write_after: float = 0
    _last_logged: dict[str, str] = field(default_factory=dict)  # by topic
    _reports: ThreadPoolExecutor = field(default_factory=partial(ThreadPoolExecutor, max_workers=1))

    def run(self, seconds: float) -> None:
        """Watch for so long, and then finish the reports that are being drawn."""
        if self.incidents:
            self._traced_at = time.monotonic() - self.incidents.seconds_since_trace()  # The budget outlasts a restart.
            self.incidents.prune()
        try:
            self._stay_connected(time.monotonic() + seconds)
        finally:
            self._reports.shutdown()
            with contextlib.suppress(PgdrillError):
                self.metrics.write()

    def _stay_connected(self, deadline: float) -> None:
        """The first connection must succeed: a wrong option should not pass for an outage."""
        has_connected = False
        connect = partial(connect_server, self.login, self.pid, self.mask, _INTERVALS)
        while time.monotonic() < deadline:
            try:
                with connect(reconnect=has_connected) as server:
                    self._log("server", "Watching the server again" if has_connected else "Watching the server")
                    has_connected = True
                    self._watch(server, deadline)
            except (PgdrillError, OSError) as error:
                if not has_connected:
                    raise
                self._log("server", f"Trying again every {_RECONNECT_SECONDS} s: {error}")
                self._publish(None)
                time.sleep(max(0, min(_RECONNECT_SECONDS, deadline - time.monotonic())))

    def _watch(self, server: LiveServer, deadline: float) -> None:
        history = History(server.manifest)
        while (left := deadline - time.monotonic()) > 0:
            status = self._note(history, server.record_samples(_HISTORY, min(left, _WINDOW_SECONDS)))
            now, harmful = time.monotonic(), status.recent.result.harmful_findings
            self._last_held = {name: at for name, at in self._last_held.items() if now - at < _FORGET_SECONDS}
            self._last_held |= {name: now for name in harmful if name in self._last_held}
            new = [name for name in harmful if name not in self._last_held]
            if not (new and self.incidents and now >= self._write_after):
                continue
            if run := self._record(server, history, self.incidents, new[0]):
                harmful += summarize_live(run).result.harmful_findings  # Tracing may have found more.
                self._last_held |= dict.fromkeys(harmful, time.monotonic())

    def _note(self, history: History, capture: Capture) -> Status:
        status = history.add(capture)
        self._publish(status)
        return status

    def _record(self, server: LiveServer, history: History, incidents: IncidentStore, finding_id: str) -> Run | None:
        """Write an incident's folder. Return its run, or None if not even the history could be written."""
        path = incidents.new_path(finding_id)
        may_trace = time.monotonic() - self._traced_at >= _TRACE_INTERVAL
        manifest = copy.deepcopy(server.manifest)
        manifest.command = self.command
        manifest.started = datetime.fromtimestamp(history.windows[0].start or 0, UTC).isoformat(timespec="seconds")
        if not may_trace:
            manifest.warnings.append(Notice("tracing-budget", _UNTRACED))
        server.sources.expire_catalogs()
        run = None
        try:
            with write_run(path, manifest) as writer:
                for number, capture in enumerate(history.windows, 1):
                    writer.add(f"history.{number:03}", capture)
                run = writer.run
                if may_trace:
                    self._trace(server, writer, history)
                else:
                    writer.add(UNTRACED_WINDOW, after := server.record_samples(_HISTORY, _WINDOW_SECONDS))
                    self._note(history, after)
        except (PgdrillError, OSError) as error:
            self._log("incident", f"{finding_id} could not be recorded{' in full' if run else ''}: {error}")
            self.metrics.failures.inc()
            if not run:
                shutil.rmtree(path, ignore_errors=True)
                self._write_after = time.monotonic() + _REWRITE_SECONDS
            if isinstance(error, ServerLost):
                raise
        finally:
            if run:
                self._reports.submit(self._report, incidents, path)
        return run

    def _trace(self, server: LiveServer, writer: RunWriter, history: History) -> None:
        self._traced_at = time.monotonic()
        silent_task = progress.Task("", _TRACE_SECONDS, lambda _: None)
        note = partial(self._note, history)
        try:
            Rounds(server, Schedule(_TRACE_SECONDS), LIGHT_PASSES, writer, silent_task, after_window=note).record_all()
        finally:
            self.metrics.traced_seconds.inc(time.monotonic() - self._traced_at)

    def _report(self, incidents: IncidentStore, path: Path) -> None:
        """Draw the report in another process, so that this one never holds the libraries that draw."""
        try:
            process.run([sys.executable, "-m", "pgdrill", "report", path], timeout=300)
        except PgdrillError as error:
            self._log("incident", f"{path} has no report yet: {error}")
        self.metrics.incidents.inc()
        self._log("incident", f"Incident: {path}")
        incidents.prune()

    def _publish(self, status: Status | None) -> None:
        if self.screen:
            self.screen.show(status)
        try:
            self.metrics.publish(status)
        except PgdrillError as error:
            self._log("metrics", str(error))

    def _log(self, topic: str, message: str) -> None:
        """Log a message unless it repeats the topic's last one. The log may be on the disk that is full."""
        if self._last_logged.get(topic) != message:
            self._last_logged[topic] = message
            with contextlib.suppress(OSError):
                say = self.screen.say if self.screen else progress.say
                say(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC {message}")
