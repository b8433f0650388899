"""An installed PostgreSQL. One that pgdrill compiled keeps its C source, because its source tree is deleted."""

import contextlib
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.runs.schema import BuildInfo

_SOURCE_ARCHIVE = "source.zip"
_SOURCE_FOLDERS = ("src/backend", "src/include", "src/common", "src/port", "src/pl/plpgsql", "src/timezone")


class BuildFailed(PgdrillError):
    """A patch does not apply, or the source does not compile. The code under test is at fault, not this host."""


@dataclass(frozen=True)
class Build:
    bindir: Path  # holds postgres and initdb, which the server user can run there
    info: BuildInfo
    patches: tuple[tuple[str, bytes], ...] = ()  # the name and text of each patch on top of `info.origin`
    unpatched: "Callable[[], Build] | None" = None  # compiles the source without its patches; root may run the result


def keep_source(tree: Path, prefix: Path, *, contrib: bool) -> None:
    zip_path = prefix / _SOURCE_ARCHIVE
    zip_path.unlink(missing_ok=True)
    with zipfile.ZipFile(zip_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for folder in (*_SOURCE_FOLDERS, "contrib") if contrib else _SOURCE_FOLDERS:
            for path in filter(Path.is_file, (tree / folder).rglob("*.[ch]")):
                archive.write(path, path.relative_to(tree))


def source_lines(build: Build, files: set[str]) -> dict[str, list[str]]:
    """Return the lines of each of the files whose source the build has kept."""
    with contextlib.suppress(FileNotFoundError), zipfile.ZipFile(build.bindir.parent / _SOURCE_ARCHIVE) as archive:
        return {name: archive.read(name).decode(errors="replace").split("\n") for name in files & {*archive.namelist()}}
    return {}
