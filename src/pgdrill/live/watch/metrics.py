"""The recorder's metrics, for Prometheus. No label holds a name from the server, so their number is fixed."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    disable_created_metrics,
    generate_latest,
    start_http_server,
)

from pgdrill.errors import PgdrillError, UsageError
from pgdrill.runs.files import write_file

_GAUGES = {
    "commit_lock_waiters": "The most sessions that waited for NOTIFY's commit lock in one of the last samples.",
    "queue_usage_ratio": "How full the notification queue is.",
    "listeners": "Sessions that are known to listen.",
    "listener_late_seconds": "The greatest age of a listener's place in the queue.",
    "commits_per_second": "Transactions that wrote or notified.",
    "sees_all_sessions": "Whether the database role may see what other roles' sessions do.",
}


@dataclass(frozen=True)
class Verdict:
    """What analysis makes of the last windows."""

    findings: Mapping[str, str]
    """Severities by id, the worst first."""
    figures: Mapping[str, float | None]
    """By the names of the gauges."""


class Metrics:
    def __init__(self, file: Path | None) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._file = file
        self._registry = registry = CollectorRegistry()
        self._up = Gauge("pgdrill_up", "Whether the server answers.", registry=registry)
        self._updated = Gauge("pgdrill_updated_timestamp_seconds", "When these metrics were made.", registry=registry)
        self._gauges = {name: Gauge(f"pgdrill_{name}", text, registry=registry) for name, text in _GAUGES.items()}
        self._findings = Gauge("pgdrill_finding", "1 while a finding holds.", ["id", "severity"], registry=registry)
        self.incidents = Counter("pgdrill_incidents", "Run folders written.", registry=registry)
        self.traced_seconds = Counter("pgdrill_traced_seconds", "Time spent tracing incidents.", registry=registry)
        self.failures = Counter("pgdrill_record_failures", "Incidents that could not be written.", registry=registry)

    def publish(self, verdict: Verdict | None) -> None:
        """With None, the server does not answer, and nothing is known of it."""
        self._up.set(verdict is not None)
        self._updated.set(time.time())
        for name, gauge in self._gauges.items():
            value = verdict.figures[name] if verdict else None
            gauge.set(math.nan if value is None else value)
        self._findings.clear()
        for finding_id, severity in verdict.findings.items() if verdict else ():
            self._findings.labels(finding_id, severity).set(1)
        if self._file:
            write_file(self._file, generate_latest(self._registry))

    @contextlib.contextmanager
    def serving(self, address: tuple[str, int] | None) -> Iterator[None]:
        if not address:
            yield
            return
        try:
            server, _ = start_http_server(address[1], address[0], self._registry)
        except OSError as error:
            raise PgdrillError(f"--listen: cannot listen on {address[0]}:{address[1]}: {error.strerror}") from error
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()


def parse_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host.strip("[]") and port.isascii() and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 65536):
        raise UsageError(f"--listen takes ADDRESS:PORT, such as 127.0.0.1:9477, not {text}")
    return host.strip("[]"), int(port)
