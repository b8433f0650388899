"""Sample a server without probes, keep the last minute, and write it out with a brief trace when a finding starts."""

import contextlib
import copy
import math
import shutil
import sys
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from pgdrill.capture.window import Window
from pgdrill.errors import PgdrillError
from pgdrill.instruments.host.sampler import HostRecorder
from pgdrill.instruments.sessions.tracker import SessionRecorder
from pgdrill.live.attach.run import Rounds
from pgdrill.live.attach.schedule import LIGHT_PASSES, Schedule
from pgdrill.live.attach.server import CELL, Intervals, LiveServer, ServerLost, connect_server
from pgdrill.live.summary import LiveSummary, summarize_live
from pgdrill.live.watch.incidents import IncidentStore
from pgdrill.live.watch.metrics import Metrics
from pgdrill.postgres.servers.login import Login
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.runs.reader import MANIFEST, Run
from pgdrill.runs.schema import Capture, Load, Notice
from pgdrill.runs.writer import RunWriter, write_run
from pgdrill.system import process, progress

_INTERVALS = Intervals(sessions=1, queue=2, host=1)
_WINDOW_SECONDS, _HISTORY_SECONDS = 3, 60
_JUDGED_WINDOWS = 4
_HEADROOM_SECONDS = 10  # between two estimates of it, each from the whole history
_TRACE_SECONDS, _TRACE_INTERVAL = 6, 300  # The interval is the fewest seconds between two traces.
_FORGET_SECONDS = 60  # without a finding, before it counts as new again
_RECONNECT_SECONDS, _REWRITE_SECONDS = 2, 15
_HISTORY = Window("history", pass_name="history")
_UNTRACED = f"This incident was not traced, since another was within the last {_TRACE_INTERVAL // 60} minutes."


@dataclass
class FlightRecorder:
    login: Login
    pid: int | None
    mask: NameMasker
    command: list[str]
    incidents: IncidentStore
    metrics: Metrics
    _last_held: dict[str, float] = field(default_factory=dict)  # for each finding that already has its incident
    _traced_at: float = -math.inf
    _write_after: float = 0
    _last_logged: dict[str, str] = field(default_factory=dict)  # by topic

    def run(self, seconds: float) -> None:
        """Watch for so long. The first connection must succeed: a wrong option should not pass for an outage."""
        deadline, has_connected = time.monotonic() + seconds, False
        self._traced_at = self._last_trace_time()
        self.incidents.prune()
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
        history: deque[Capture] = deque(maxlen=math.ceil(_HISTORY_SECONDS / _WINDOW_SECONDS) + _JUDGED_WINDOWS)
        headroom_due = 0.0
        while (left := deadline - time.monotonic()) > 0:
            history.append(server.record_samples(_HISTORY, min(left, _WINDOW_SECONDS)))
            summary = _summarize(server, list(history)[-_JUDGED_WINDOWS:])
            if time.monotonic() >= headroom_due:
                self.metrics.set_headroom(_summarize(server, history))
                if len(history) >= _JUDGED_WINDOWS:
                    headroom_due = time.monotonic() + _HEADROOM_SECONDS
            self._publish(summary)
            now, harmful = time.monotonic(), summary.result.harmful_findings
            self._last_held = {name: at for name, at in self._last_held.items() if now - at < _FORGET_SECONDS}
            self._last_held |= {name: now for name in harmful if name in self._last_held}
            new = [name for name in harmful if name not in self._last_held]
            if new and now >= self._write_after and (run := self._record(server, history, new[0])):
                captures = [capture for capture in run.measurements.values() if isinstance(capture, Capture)]
                history.extend([_sampled_part(capture) for capture in captures[len(history) :] if capture.load])
                harmful += summarize_live(run).result.harmful_findings  # Tracing may have found more.
                self._last_held |= dict.fromkeys(harmful, time.monotonic())

    def _record(self, server: LiveServer, history: deque[Capture], finding_id: str) -> Run | None:
        """Write an incident's folder. Return its run, or None if not even the history could be written."""
        path = self.incidents.new_path(finding_id)
        may_trace = time.monotonic() - self._traced_at >= _TRACE_INTERVAL
        manifest = copy.deepcopy(server.manifest)
        manifest.command = self.command
        manifest.started = datetime.fromtimestamp(history[0].start or 0, UTC).isoformat(timespec="seconds")
        if not may_trace:
            manifest.warnings.append(Notice("tracing-budget", _UNTRACED))
        run = None
        try:
            with write_run(path, manifest) as writer:
                for number, capture in enumerate(history, 1):
                    writer.add(f"history.{number:03}", capture)
                run = writer.run
                if may_trace:
                    self._trace(server, writer)
                else:
                    writer.add("history.after", server.record_samples(_HISTORY, _WINDOW_SECONDS))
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
                self._report(path)
        return run

    def _trace(self, server: LiveServer, writer: RunWriter) -> None:
        self._traced_at = time.monotonic()
        silent_task = progress.Task("", _TRACE_SECONDS, lambda _: None)
        try:
            Rounds(server, Schedule(_TRACE_SECONDS), LIGHT_PASSES, writer, silent_task).record_all()
        finally:
            self.metrics.traced_seconds.inc(time.monotonic() - self._traced_at)

    def _report(self, path: Path) -> None:
        """Draw the report in another process, so that this one never holds the libraries that draw."""
        try:
            process.run([sys.executable, "-m", "pgdrill", "report", path], timeout=300)
        except PgdrillError as error:
            self._log("incident", f"{path} has no report yet: {error}")
        self.metrics.incidents.inc()
        self._log("incident", f"Incident: {path}")
        self.incidents.prune()

    def _last_trace_time(self) -> float:
        """Return the monotonic time of the last traced incident, so that the interval holds across restarts."""
        with contextlib.suppress(OSError):
            for path in reversed(self.incidents.incidents()):
                if any(path.glob("measurements/attach.*")):
                    return time.monotonic() - max(0, time.time() - (path / MANIFEST).stat().st_mtime)
        return -math.inf

    def _publish(self, summary: LiveSummary | None) -> None:
        try:
            self.metrics.publish(summary)
        except PgdrillError as error:
            self._log("metrics", str(error))

    def _log(self, topic: str, message: str) -> None:
        """Log a message unless it repeats the topic's last one. The log may be on the disk that is full."""
        if self._last_logged.get(topic) != message:
            self._last_logged[topic] = message
            with contextlib.suppress(OSError):
                progress.say(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC {message}")


def _summarize(server: LiveServer, windows: Iterable[Capture]) -> LiveSummary:
    return summarize_live(Run(Path(), server.manifest, {str(n): capture for n, capture in enumerate(windows)}, []))


def _sampled_part(capture: Capture) -> Capture:
    """Return what samples saw in a window. The other readings name files in their own incident's folder."""
    assert capture.load
    load = Load(seconds=capture.load.seconds, transactions=None, notifications=None)
    readings = [reading for reading in capture.readings if reading.tag() in (*SessionRecorder.tags, *HostRecorder.tags)]
    return Capture(cell=CELL, pass_name="history", load=load, readings=readings, start=capture.start, end=capture.end)
