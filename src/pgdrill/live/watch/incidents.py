"""The folder of incidents, which is kept within a size."""

import contextlib
import os
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

from pgdrill.errors import UsageError

_OURS = re.compile(r"\d{8}T\d{6}Z-[a-z-]+")
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


def parse_size(text: str) -> int:
    """Such as 500MB or 2GiB."""
    found = _SIZE.fullmatch(text.strip())
    size = found and float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index((found[2] or " ").lower())
    if not size or size < 1:
        raise UsageError(f"--keep takes a size such as 500MB or 2GiB, not {text}")
    return round(float(size))


class IncidentStore:
    def __init__(self, folder: Path, limit: int) -> None:
        self._folder = folder
        self._limit = limit

    def new_path(self, finding_id: str) -> Path:
        return self._folder / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{finding_id}"

    def incidents(self) -> list[Path]:
        """The oldest first. Whatever else is there, such as one that somebody renamed to keep it, is left alone."""
        with contextlib.suppress(OSError):
            found = (path for path in self._folder.iterdir() if _OURS.fullmatch(path.name))
            return sorted(path for path in found if path.is_dir() and not path.is_symlink())
        return []

    def prune(self) -> None:
        """The newest always stays."""
        sizes = {path: _size(path) for path in self.incidents()}
        for path in list(sizes)[:-1]:
            if sum(sizes.values()) > self._limit:
                shutil.rmtree(path, ignore_errors=True)
                del sizes[path]


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                total += Path(parent, name).lstat().st_size
    return total
