"""Files that appear whole or not at all, and belong to the user who called sudo."""

import contextlib
import errno
import io
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from pgdrill.errors import PgdrillError
from pgdrill.system.users import sudo_caller


def write_file(path: Path, content: bytes | str | IO[bytes], inside: Path | None = None) -> None:
    """No link is followed below the folder `inside`, which may have come from anyone."""
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    partial = f".partial-{secrets.token_hex(6)}"
    try:
        with _entered(inside or path.parent, path.parent) as folder:
            try:
                with os.fdopen(
                    os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb"
                ) as file:
                    shutil.copyfileobj(io.BytesIO(data) if isinstance(data, bytes) else data, file)
                    os.fchmod(file.fileno(), 0o644)
                    if caller := sudo_caller():
                        os.fchown(file.fileno(), *caller)
                os.replace(partial, path.name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(partial, dir_fd=folder)
    except OSError as error:
        linked = inside and error.errno in (errno.ENOTDIR, errno.EXDEV)
        cause = f"its folder is a link or a file, and pgdrill stays inside {inside}" if linked else error.strerror
        raise PgdrillError(f"cannot write {path}: {cause}") from error


@contextlib.contextmanager
def _entered(root: Path, folder: Path) -> Iterator[int]:
    """A descriptor of the folder, which is made if need be."""
    if not folder.is_relative_to(root) or ".." in folder.relative_to(root).parts:
        raise OSError(errno.EXDEV, "")
    make_folder(root)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(root, os.O_PATH | os.O_DIRECTORY))
        for name in folder.relative_to(root).parts:
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=descriptor)
                if caller := sudo_caller():
                    os.chown(name, *caller, dir_fd=descriptor, follow_symlinks=False)
            descriptor = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            stack.callback(os.close, descriptor)
        yield descriptor


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        give_to_sudo_caller(path)


def give_to_sudo_caller(path: Path) -> None:
    """Give something that pgdrill made to the user who called sudo."""
    if caller := sudo_caller():
        os.chown(path, *caller, follow_symlinks=False)
