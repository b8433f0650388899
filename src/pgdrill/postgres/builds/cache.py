"""Folders in the cache, which appear whole or not at all. Locks are flocks, so none goes stale."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from pgdrill.system.paths import cache_dir
from pgdrill.system.progress import say


def key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def entry(kind: str, name: str, fill: Callable[[Path], None]) -> Path:
    """Return a cached folder. If there is none, one process calls `fill` on an empty folder while the others wait."""
    path = cache_dir(kind) / name
    if not path.is_dir():
        with workspace(f"{kind}-{name}") as (work, _):
            if not path.is_dir():
                partial = work / "partial"
                partial.mkdir()
                fill(partial)
                partial.chmod(0o755)
                partial.rename(path)
    return path


@contextlib.contextmanager
def workspace(name: str) -> Iterator[tuple[Path, int]]:
    """Yield an empty folder whose path depends on the name alone, and the descriptor of the lock that reserves it.

    A child that inherits the descriptor keeps others out for as long as it lives, even if pgdrill is killed.
    """
    for other in cache_dir("work", writing=True).iterdir():
        with if_unused(other.name) as abandoned:
            if abandoned:
                shutil.rmtree(other, ignore_errors=True)
    path = cache_dir("work") / name
    with _lock_file(name) as lock:
        if not _try_lock(lock):
            say("Waiting for another pgdrill, which is preparing the same build")
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
            path.chmod(0o755)
            yield path, lock
        finally:
            shutil.rmtree(path, ignore_errors=True)


@contextlib.contextmanager
def if_unused(name: str) -> Iterator[bool]:
    """Yield whether the workspace of this name is free. If so, it stays reserved during the block."""
    with _lock_file(name) as lock:
        yield _try_lock(lock)


@contextlib.contextmanager
def _lock_file(name: str) -> Iterator[int]:
    descriptor = os.open(cache_dir("locks") / name, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
