"""Files that appear whole or not at all, and belong to the user who called sudo."""

import os
import tempfile
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.system.users import sudo_caller


def write_file(path: Path, content: bytes | str) -> None:
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    try:
        make_folder(path.parent)
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                os.fchmod(descriptor, 0o644)
                if caller := sudo_caller():
                    os.fchown(descriptor, *caller)
            Path(name).replace(path)
        finally:
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        raise PgdrillError(f"cannot write {path}: {error.strerror}") from error


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        hand_over(path)


def hand_over(path: Path) -> None:
    """Give something that pgdrill made to the user who called sudo."""
    if caller := sudo_caller():
        os.chown(path, *caller, follow_symlinks=False)
