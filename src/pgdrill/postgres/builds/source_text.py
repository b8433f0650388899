"""The C source of a build, which a compiled one keeps in its install, since its tree is deleted."""

import contextlib
import zipfile
from pathlib import Path

from pgdrill.postgres.builds.build import Build

_ARCHIVE = "source.zip"
_FOLDERS = ("src/backend", "src/include", "src/common", "src/port", "src/pl/plpgsql", "src/timezone")


def keep_source(tree: Path, prefix: Path) -> None:
    (prefix / _ARCHIVE).unlink(missing_ok=True)
    with zipfile.ZipFile(
        prefix / _ARCHIVE, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for path in (path for folder in _FOLDERS for path in (tree / folder).rglob("*.[ch]") if path.is_file()):
            archive.write(path, path.relative_to(tree))


def source_lines(build: Build, files: set[str]) -> dict[str, list[str]]:
    """Of those files that it has."""
    with contextlib.suppress(FileNotFoundError), zipfile.ZipFile(build.bindir.parent / _ARCHIVE) as archive:
        return {name: archive.read(name).decode(errors="replace").split("\n") for name in files & {*archive.namelist()}}
    return {}
