"""Files that appear whole or not at all, and belong to the user who called sudo."""

import contextlib
import errno
import io
import os
import secrets
import shutil
from pathlib import Path
from typing import IO

from pgdrill.errors import PgdrillError
from pgdrill.system.users import sudo_caller


def write_file(path: Path, content: bytes | str | IO[bytes], inside: Path | None = None) -> None:
    """Write a file atomically. No link is followed below the folder `inside`, which may have come from anyone."""
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    partial = f".partial-{secrets.token_hex(6)}"
    try:
        with contextlib.ExitStack() as stack:
            folder = _open_folder(path.parent, inside or path.parent, stack)
            descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    shutil.copyfileobj(io.BytesIO(data) if isinstance(data, bytes) else data, file)
                    os.fchmod(descriptor, 0o644)
                    if caller := sudo_caller():
                        os.fchown(descriptor, *caller)
                os.replace(partial, path.name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(partial, dir_fd=folder)
    except OSError as error:
        linked = inside and error.errno in (errno.ENOTDIR, errno.EXDEV)
        cause = f"its folder is a link or a file, and pgdrill stays inside {inside}" if linked else error.strerror
        raise PgdrillError(f"cannot write {path}: {cause}") from error


def _open_folder(folder: Path, root: Path, stack: contextlib.ExitStack) -> int:
    """Make the folder if need be, following no link below `root`. Return a descriptor, which `stack` closes."""
    if not folder.is_relative_to(root) or ".." in folder.relative_to(root).parts:
        raise OSError(errno.EXDEV, "")
    make_folder(root)
    descriptor = os.open(root, os.O_PATH | os.O_DIRECTORY)
    stack.callback(os.close, descriptor)
    for name in folder.relative_to(root).parts:
        with contextlib.suppress(FileExistsError):
            os.mkdir(name, dir_fd=descriptor)
            give_to_sudo_caller(Path(name), dir_fd=descriptor)
        descriptor = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
        stack.callback(os.close, descriptor)
    return descriptor


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        give_to_sudo_caller(path)


def give_to_sudo_caller(path: Path, dir_fd: int | None = None) -> None:
    if caller := sudo_caller():
        os.chown(path, *caller, dir_fd=dir_fd, follow_symlinks=False)
