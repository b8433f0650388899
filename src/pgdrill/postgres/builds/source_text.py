"""A compiled build keeps its C source in its install, because its source tree is deleted."""

import contextlib
import zipfile
from pathlib import Path

from pgdrill.postgres.builds.build import Build

_ARCHIVE = "source.zip"
_FOLDERS = ("src/backend", "src/include", "src/common", "src/port", "src/pl/plpgsql", "src/timezone")


def keep_source(tree: Path, prefix: Path) -> None:
    zip_path = prefix / _ARCHIVE
    zip_path.unlink(missing_ok=True)
    with zipfile.ZipFile(zip_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for folder in _FOLDERS:
            for path in filter(Path.is_file, (tree / folder).rglob("*.[ch]")):
                archive.write(path, path.relative_to(tree))


def source_lines(build: Build, files: set[str]) -> dict[str, list[str]]:
    """Return the lines of each of the files whose source the build has kept."""
    with contextlib.suppress(FileNotFoundError), zipfile.ZipFile(build.bindir.parent / _ARCHIVE) as archive:
        return {name: archive.read(name).decode(errors="replace").split("\n") for name in files & {*archive.namelist()}}
    return {}
