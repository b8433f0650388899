"""The last minute of a watch, and what it shows."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pgdrill.instruments.host.sampler import HostRecorder
from pgdrill.instruments.sessions.tracker import SessionRecorder
from pgdrill.instruments.sources.recorder import SourceRecorder
from pgdrill.live.attach.server import CELL
from pgdrill.live.summary import LiveSummary, summarize_live
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Load, Manifest

_RECENT_SECONDS, _KEPT_SECONDS = 12, 72
_WHOLE_INTERVAL = 10  # seconds between two summaries of all that is kept
_GRADUAL_FINDINGS = ("listener-leak", "listener-flapping")  # These may show only in the longer time.
_SAMPLED = (*SessionRecorder.tags, *SourceRecorder.tags, *HostRecorder.tags)


class Status(NamedTuple):
    recent: LiveSummary  # of the last seconds
    whole: LiveSummary  # of the last minute, which headroom needs: each sample says little of the commit lock's use


class History:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self.windows: list[Capture] = []
        self._whole: LiveSummary | None = None
        self._whole_due = 0.0

    def add(self, capture: Capture) -> Status:
        """Keep what samples saw in a window. Its other readings name files in their own incident's folder."""
        assert capture.load
        load = Load(seconds=capture.load.seconds, transactions=None, notifications=None)
        readings = [reading for reading in capture.readings if reading.tag() in _SAMPLED]
        self.windows.append(
            Capture(cell=CELL, pass_name="history", load=load, readings=readings, start=capture.start, end=capture.end)
        )
        self.windows = self._last(_KEPT_SECONDS)
        recent = self._last(_RECENT_SECONDS)
        if len(recent) == len(self.windows):
            self._whole = summarize_live(self._run(recent))
            return Status(self._whole, self._whole)
        if not self._whole or time.monotonic() >= self._whole_due:
            self._whole, self._whole_due = summarize_live(self._run(self.windows)), time.monotonic() + _WHOLE_INTERVAL
        gradual = [finding for finding in self._whole.result.findings if finding.id in _GRADUAL_FINDINGS]
        return Status(summarize_live(self._run(recent), gradual), self._whole)

    def _last(self, seconds: float) -> list[Capture]:
        """Return the windows that ended within so many seconds of the last one's end."""
        end = self.windows[-1].end or 0
        return [window for window in self.windows if 0 <= end - (window.end or 0) < seconds]

    def _run(self, windows: Iterable[Capture]) -> Run:
        return Run(Path(), self._manifest, {str(number): window for number, window in enumerate(windows)}, [])
