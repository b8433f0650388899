"""The recorder's metrics, for Prometheus. No label holds a name from the server, so their number is fixed."""

import contextlib
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import get_args

import prometheus_client
from prometheus_client import Counter, Gauge

from pgdrill.errors import PgdrillError, UsageError
from pgdrill.live.headroom import ceiling_at
from pgdrill.live.results import Headroom, LimitName
from pgdrill.live.summary import LiveSummary
from pgdrill.live.watch.history import Status
from pgdrill.runs.files import write_file


def _sees_all_sessions(summary: LiveSummary) -> bool:
    return all(notice.id != "hidden-sessions" for notice in summary.warnings)


# The help text of each gauge, and how its value is read.
_GAUGES: dict[str, tuple[str, Callable[[LiveSummary], float | None]]] = {
    "commit_lock_waiters": (
        "The most sessions that waited for NOTIFY's commit lock in one of the last samples.",
        lambda summary: summary.figures.peak_lock_waiters,
    ),
    "queue_usage_ratio": (
        "How full the notification queue is.",
        lambda summary: summary.view.queue.last if summary.view.queue else None,
    ),
    "listeners": ("Sessions that are known to listen.", lambda summary: summary.figures.listeners),
    "listener_late_seconds": (
        "The greatest age of a listener's place in the queue.",
        lambda summary: summary.figures.max_late_seconds,
    ),
    "commits_per_second": ("Transactions that wrote or notified.", lambda summary: summary.figures.commits_per_second),
    "sees_all_sessions": ("Whether the database role may see what other roles' sessions do.", _sees_all_sessions),
}


class Metrics:
    def __init__(self, file: Path | None) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._file = file
        self._registry = registry = prometheus_client.CollectorRegistry()
        self._up = Gauge("pgdrill_up", "Whether the server answers.", registry=registry)
        self._updated = Gauge("pgdrill_updated_timestamp_seconds", "When these metrics were made.", registry=registry)
        self._gauges = {name: Gauge(f"pgdrill_{name}", text, registry=registry) for name, (text, _) in _GAUGES.items()}
        self._findings = Gauge("pgdrill_finding", "1 while a finding holds.", ["id", "severity"], registry=registry)
        self._used = Gauge("pgdrill_headroom_used_ratio", "How much of the nearest limit is used.", registry=registry)
        self._limit = Gauge("pgdrill_headroom_limit", "1 for the nearest limit.", ["limit"], registry=registry)
        ceiling_text = "The range of pgdrill_commits_per_second in which the nearest limit would be reached."
        self._ceiling = Gauge("pgdrill_ceiling_commits_per_second", ceiling_text, ["end"], registry=registry)
        self.incidents = Counter("pgdrill_incidents", "Run folders written.", registry=registry)
        self.traced_seconds = Counter("pgdrill_traced_seconds", "Time spent tracing incidents.", registry=registry)
        self.failures = Counter("pgdrill_record_failures", "Incidents that could not be written.", registry=registry)

    def _set_headroom(self, summary: LiveSummary | None) -> None:
        headroom = summary.result.headroom if summary else Headroom()
        self._used.set(math.nan if headroom.used is None else headroom.used)
        for limit in get_args(LimitName):
            self._limit.labels(limit).set(limit == headroom.limit)
        ceiling = ceiling_at(headroom, summary.figures.commits_per_second if summary else None)
        self._ceiling.labels("low").set(ceiling.low or math.nan)
        self._ceiling.labels("high").set(ceiling.high or math.nan)

    def publish(self, status: Status | None) -> None:
        """Update the metrics. None means that the server does not answer, so nothing is known of it."""
        summary = status.recent if status else None
        self._up.set(summary is not None)
        self._updated.set(time.time())
        for name, (_, read) in _GAUGES.items():
            value = read(summary) if summary else None
            self._gauges[name].set(math.nan if value is None else value)
        self._set_headroom(status.whole if status else None)
        self._findings.clear()
        for finding in summary.result.findings if summary else []:
            self._findings.labels(finding.id, finding.severity).set(1)
        self.write()

    def write(self) -> None:
        if self._file:
            write_file(self._file, prometheus_client.generate_latest(self._registry))

    def serving(self, address: tuple[str, int] | None) -> contextlib.ExitStack:
        """Serve the metrics at `address`, if there is one, until the returned context ends."""
        stack = contextlib.ExitStack()
        if address:
            host, port = address
            try:
                server, _ = prometheus_client.start_http_server(port, host, self._registry)
            except OSError as error:
                raise PgdrillError(f"--listen: cannot listen on {host}:{port}: {error.strerror}") from error
            stack.callback(server.server_close)
            stack.callback(server.shutdown)
        return stack


def parse_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host.strip("[]") and port.isascii() and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 65536):
        raise UsageError(f"--listen takes ADDRESS:PORT, such as 127.0.0.1:9477, not {text}")
    return host.strip("[]"), int(port)
