"""An installed PostgreSQL."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pgdrill.runs.schema import BuildInfo


@dataclass(frozen=True)
class Build:
    bindir: Path  # holds postgres and initdb, which the server user can run there
    info: BuildInfo
    patches: tuple[tuple[str, bytes], ...] = ()  # the name and text of each patch on top of `info.origin`
    unpatched: "Callable[[], Build] | None" = None  # compiles the source without its patches; root may run the result
