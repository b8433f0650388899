"""The last minute of a watch, and what it shows."""

import time
from pathlib import Path
from typing import NamedTuple

from pgdrill.instruments.host.sampler import HostRecorder
from pgdrill.instruments.sessions.tracker import SessionRecorder
from pgdrill.instruments.sources.recorder import SourceRecorder
from pgdrill.live.attach.server import CELL
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.recent import GRADUAL_FINDINGS, HISTORY_PASS, KEPT_SECONDS, RECENT_SECONDS, last_windows
from pgdrill.live.summary import LiveSummary, summarize_windows
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Load, Manifest

_WHOLE_INTERVAL = 10  # seconds between two summaries of all that is kept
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
        start, end = capture.start, capture.end
        self.windows.append(
            Capture(cell=CELL, pass_name=HISTORY_PASS, load=load, readings=readings, start=start, end=end)
        )
        self.windows = last_windows(self.windows, KEPT_SECONDS)
        recent = last_windows(self.windows, RECENT_SECONDS)
        if len(recent) == len(self.windows):
            self._whole = summarize_windows(self._evidence(recent))
            return Status(self._whole, self._whole)
        if not self._whole or time.monotonic() >= self._whole_due:
            self._whole = summarize_windows(self._evidence(self.windows))
            self._whole_due = time.monotonic() + _WHOLE_INTERVAL
        gradual = [finding for finding in self._whole.result.findings if finding.id in GRADUAL_FINDINGS]
        return Status(summarize_windows(self._evidence(recent), gradual), self._whole)

    def _evidence(self, windows: list[Capture]) -> LiveEvidence:
        return LiveEvidence(Run(Path(), self._manifest, {}, []), CELL, windows)
