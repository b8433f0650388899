"""An installed PostgreSQL."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pgdrill.runs.schema import BuildInfo


@dataclass(frozen=True)
class Build:
    bindir: Path
    """The folder of postgres and initdb. The server user can run them there."""
    info: BuildInfo
    patches: tuple[tuple[str, bytes], ...] = ()
    """The name and text of each patch that turns `info.origin` into this build."""
    unpatched: "Callable[[], Build] | None" = None
    """For a patched build, compiles the same source without patches. Root may run the programs of the result."""
