"""Look at a server with SQL alone, keep the last minute, and write it out with a brief trace when a finding starts."""

import contextlib
import copy
import math
import shutil
import sys
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from pgdrill.capture.window import Window
from pgdrill.errors import PgdrillError
from pgdrill.instruments.sessions.readings import Sessions, StuckSessions
from pgdrill.instruments.waits.readings import WaitEvents
from pgdrill.live.attach.rounds import Rounds
from pgdrill.live.attach.schedule import LIGHT_PASSES, Schedule
from pgdrill.live.attach.server import CELL, LiveServer
from pgdrill.live.attach.visit import ServerLost, visit
from pgdrill.live.summary import LiveSummary, summarize_live
from pgdrill.live.watch.incidents import IncidentStore
from pgdrill.live.watch.metrics import Metrics
from pgdrill.postgres.servers.login import Login
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.runs.reader import MANIFEST, Run
from pgdrill.runs.schema import Capture, Load, Measurement, Notice
from pgdrill.runs.writer import write_run
from pgdrill.system import process, progress

LOOK_SECONDS = 1
WINDOW_SECONDS = 3
HISTORY_SECONDS = 60
_JUDGED_WINDOWS = 4
_QUEUE_SECONDS = 2
_TRACE_SECONDS = 6
_TRACE_EVERY = 300  # seconds: the budget
_OVER_SECONDS = 60  # without a finding, before it counts as new again
_RETRY_SECONDS, _REWRITE_SECONDS = 2, 15
_HISTORY = Window("history", pass_name="history")
_UNTRACED = Notice(
    "tracing-budget",
    f"This incident was not traced, since another was within the last {_TRACE_EVERY // 60} minutes.",
)


@dataclass
class FlightRecorder:
    login: Login
    pid: int | None
    name: NameMasker
    command: list[str]
    incidents: IncidentStore
    metrics: Metrics
    _open: dict[str, float] = field(default_factory=dict)
    """Findings that have their incident, and when each last held."""
    _traced_at: float = -math.inf
    _write_after: float = 0
    _said: dict[str, str] = field(default_factory=dict)

    def run(self, seconds: float) -> None:
        """Only the first connection must succeed: a mistake in the options should not pass for an outage."""
        deadline, met = time.monotonic() + seconds, False
        self._traced_at = self._last_trace()
        self.incidents.prune()
        while time.monotonic() < deadline:
            try:
                with visit(self.login, self.pid, self.name, LOOK_SECONDS, _QUEUE_SECONDS, again=met) as server:
                    self._tell("server", f"Watching the server{' again' * met}")
                    met = True
                    self._watch(server, deadline)
            except (PgdrillError, OSError) as error:
                if not met:
                    raise
                self._tell("server", f"Trying again every {_RETRY_SECONDS} s: {error}")
                self._publish(None)
                time.sleep(max(0, min(_RETRY_SECONDS, deadline - time.monotonic())))

    def _watch(self, server: LiveServer, deadline: float) -> None:
        history: deque[Capture] = deque(maxlen=math.ceil(HISTORY_SECONDS / WINDOW_SECONDS) + _JUDGED_WINDOWS)
        while (left := deadline - time.monotonic()) > 0:
            history.append(server.record_sql(_HISTORY, min(left, WINDOW_SECONDS)))
            last: dict[str, Measurement] = {str(n): one for n, one in enumerate(list(history)[-_JUDGED_WINDOWS:])}
            summary = summarize_live(Run(Path(), server.manifest, last, []))
            self._publish(summary)
            now = time.monotonic()
            self._open = {name: at for name, at in self._open.items() if now - at < _OVER_SECONDS}
            harmful = summary.result.harmful_findings
            if (new := [name for name in harmful if name not in self._open]) and now >= self._write_after:
                harmful += self._record(server, history, new[0])
                new = new if time.monotonic() < self._write_after else []
            self._open |= {name: time.monotonic() for name in harmful if name not in new}

    def _record(self, server: LiveServer, history: deque[Capture], finding_id: str) -> list[str]:
        """Returns the findings that the incident's folder holds, which tracing may have added to."""
        path, traced = self.incidents.new_path(finding_id), time.monotonic() - self._traced_at >= _TRACE_EVERY
        manifest = copy.deepcopy(server.manifest)
        manifest.command = self.command
        manifest.started = datetime.fromtimestamp(history[0].start or 0, UTC).isoformat(timespec="seconds")
        manifest.warnings += [] if traced else [_UNTRACED]
        written = False
        try:
            with write_run(path, manifest) as writer:
                for number, capture in enumerate(history, 1):
                    writer.add(f"history.{number:03}", capture)
                written = True
                if traced:
                    with self._spending():
                        quiet = progress.Task("", _TRACE_SECONDS, lambda _: None)
                        Rounds(server, Schedule(_TRACE_SECONDS), LIGHT_PASSES, writer, quiet).take_all()
                else:
                    writer.add("history.after", server.record_sql(_HISTORY, WINDOW_SECONDS))
        except (PgdrillError, OSError) as error:
            self._tell("incident", f"{finding_id} could not be recorded{' in full' * written}: {error}")
            self.metrics.failures.inc()
            if not written:
                shutil.rmtree(path, ignore_errors=True)
                self._write_after = time.monotonic() + _REWRITE_SECONDS
            if isinstance(error, ServerLost):
                raise
        finally:
            if written:
                self._report(path)
        if not written:
            return []
        since = list(writer.run.measurements.values())[len(history) :]
        history.extend(_sql_part(one) for one in since if isinstance(one, Capture) and one.load)
        return summarize_live(writer.run).result.harmful_findings

    @contextlib.contextmanager
    def _spending(self) -> Iterator[None]:
        self._traced_at = time.monotonic()
        try:
            yield
        finally:
            self.metrics.traced_seconds.inc(time.monotonic() - self._traced_at)

    def _report(self, path: Path) -> None:
        """In a process of its own, so that this one never holds the libraries that draw."""
        try:
            process.run([sys.executable, "-m", "pgdrill", "report", path], timeout=300)
        except PgdrillError as error:
            self._tell("incident", f"{path} has no report yet: {error}")
        self.metrics.incidents.inc()
        self._tell("incident", f"Incident: {path}")
        self.incidents.prune()

    def _last_trace(self) -> float:
        """On the monotonic clock. The budget holds across the recorder's own restarts."""
        with contextlib.suppress(OSError):
            for path in reversed(self.incidents.incidents()):
                if any(path.glob("measurements/attach.*")):
                    return time.monotonic() - max(0, time.time() - (path / MANIFEST).stat().st_mtime)
        return -math.inf

    def _publish(self, summary: LiveSummary | None) -> None:
        try:
            self.metrics.publish(summary)
        except PgdrillError as error:
            self._tell("metrics", str(error))

    def _tell(self, topic: str, message: str) -> None:
        """Once, however often it stays so. The log may be on the disk that is full."""
        if self._said.get(topic) != message:
            self._said[topic] = message
            with contextlib.suppress(OSError):
                progress.say(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC {message}")


def _sql_part(capture: Capture) -> Capture:
    """The rest names files of its own folder."""
    assert capture.load
    return Capture(
        cell=CELL,
        pass_name="history",
        load=Load(seconds=capture.load.seconds, transactions=None, notifications=None),
        readings=[one for one in capture.readings if isinstance(one, Sessions | StuckSessions | WaitEvents)],
        start=capture.start,
        end=capture.end,
    )
