"""An installed PostgreSQL."""

from dataclasses import dataclass
from pathlib import Path

from pgdrill.runs.schema import BuildInfo


@dataclass(frozen=True)
class Build:
    bindir: Path
    """Holds postgres and initdb, where the server user can run them."""
    info: BuildInfo
