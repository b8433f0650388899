"""An installed PostgreSQL."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pgdrill.runs.schema import BuildInfo


@dataclass(frozen=True)
class Build:
    bindir: Path
    """Holds postgres and initdb, where the server user can run them."""
    info: BuildInfo
    patches: tuple[tuple[str, bytes], ...] = ()
    """By name, what makes it of `info.origin`."""
    unpatched: "Callable[[], Build] | None" = None
    """If it is patched, this compiles its source alone. Root may run that one's programs."""
