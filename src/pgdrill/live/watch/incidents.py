"""The folder of incidents, which is kept within a size."""

import contextlib
import math
import os
import re
import shutil
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pgdrill.errors import UsageError
from pgdrill.live.incident.trigger import INCIDENT_NAME
from pgdrill.runs.reader import MANIFEST

_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


def parse_size(text: str) -> int:
    if match := _SIZE.fullmatch(text.strip()):
        base, exponent = 1024 if match[3] else 1000, " kmgt".index((match[2] or " ").lower())
        size: float = float(match[1]) * base**exponent
        if size >= 1:
            return round(size)
    raise UsageError(f"--keep takes a size such as 500MB or 2GiB, not {text}")


@dataclass
class IncidentStore:
    folder: Path
    max_bytes: int

    def new_path(self, finding_id: str) -> Path:
        return self.folder / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{finding_id}"

    def incidents(self) -> list[Path]:
        """List the incidents, oldest first. Anything else, such as an incident renamed to keep it, is left alone."""
        with contextlib.suppress(OSError):
            named = (path for path in self.folder.iterdir() if INCIDENT_NAME.fullmatch(path.name))
            return sorted(path for path in named if path.is_dir() and not path.is_symlink())
        return []

    def seconds_since_trace(self) -> float:
        """Return the age of the last incident that was traced."""
        with contextlib.suppress(OSError):
            for path in reversed(self.incidents()):
                if any(path.glob("measurements/attach.*")):
                    return max(0, time.time() - (path / MANIFEST).stat().st_mtime)
        return math.inf

    def prune(self) -> None:
        """Delete the oldest incidents until the rest fit. The newest always stays."""
        sizes = {path: _size(path) for path in self.incidents()}
        for path in list(sizes)[:-1]:
            if sum(sizes.values()) > self.max_bytes:
                shutil.rmtree(path, ignore_errors=True)
                del sizes[path]


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                total += Path(parent, name).lstat().st_size
    return total
