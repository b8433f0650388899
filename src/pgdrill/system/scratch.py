"""Temporary folders and cgroups. Each is held by an flock, so one that nobody holds is stale."""

import contextlib
import fcntl
import os
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from pgdrill.errors import Unavailable
from pgdrill.system import janitor
from pgdrill.system.cgroups import cgroup_of
from pgdrill.system.kernel import set_subreaper
from pgdrill.system.process import spawned_pids

_PREFIX = "pgdrill-scratch-"
_GRACE_SECONDS = 2  # between another run's mkdir and its flock

# The blocks of `_killing_orphans` that are open. Threads may enter and leave them in any order.
_adopting_blocks: set[object] = set()
_adopting_lock = threading.Lock()


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a private folder under $TMPDIR, else /var/tmp: /tmp is often in memory, where fsync costs nothing."""
    parent = Path(os.environ.get("TMPDIR") or "/var/tmp").resolve()
    _remove_stale(parent, _remove_folder)
    with _locked(Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)), "folder", _remove_folder) as path:
        yield path


@contextlib.contextmanager
def scratch_cgroup() -> Iterator[Path]:
    """Yield an empty cgroup v2. Whatever is left in it at the end is killed.

    It is made under pgdrill's own, so the caller's limits and CPU weight hold for it, and systemd's units stay whole.
    """
    parent = cgroup_of(os.getpid())
    if parent is None:
        raise Unavailable("no cgroup v2 is mounted; boot with systemd.unified_cgroup_hierarchy=1")
    path = parent / f"{_PREFIX}{secrets.token_hex(4)}"
    try:
        os.close(os.open(parent / "cgroup.procs", os.O_WRONLY))  # Moving a process out needs this permission.
        _remove_stale(parent, janitor.remove_cgroup)
        path.mkdir()
    except OSError as error:
        raise Unavailable(f"cannot make a cgroup in {parent} ({error.strerror}); run as root") from error
    with _locked(path, "cgroup", janitor.remove_cgroup):
        yield path


@contextlib.contextmanager
def cgroup_if_allowed() -> Iterator[Path | None]:
    """Yield a scratch cgroup, or None. Either way, kill whatever the block's children leave running."""
    with contextlib.ExitStack() as stack:
        try:
            cgroup = stack.enter_context(scratch_cgroup())
        except Unavailable:
            cgroup = None
            stack.enter_context(_killing_orphans())
        yield cgroup


@contextlib.contextmanager
def _killing_orphans() -> Iterator[None]:
    """Within the block, orphans become this process's children and not init's. Afterwards they are killed."""
    janitor.start()
    known = set(psutil.Process().children())
    with _adopting_lock:
        _adopting_blocks.add(block := object())
        set_subreaper(True)
    try:
        yield
    finally:
        while orphans := _new_children(known):  # Killing an orphan makes orphans of its children.
            known.update(orphans)
            for orphan in orphans:
                with contextlib.suppress(psutil.Error):
                    orphan.kill()
                    orphan.wait(10)
        with _adopting_lock:
            _adopting_blocks.remove(block)
            set_subreaper(bool(_adopting_blocks))


def _new_children(known: set[psutil.Process]) -> list[psutil.Process]:
    return [child for child in psutil.Process().children() if child not in known and child.pid not in spawned_pids]


@contextlib.contextmanager
def _locked(path: Path, kind: janitor.Kind, remove: Callable[[Path], None]) -> Iterator[Path]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        janitor.watch(kind, path)
        yield path
    finally:
        remove(path)
        janitor.forget(kind, path)
        os.close(descriptor)


def _remove_stale(parent: Path, remove: Callable[[Path], None]) -> None:
    for path in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                status = os.fstat(descriptor)
                if status.st_uid == os.geteuid() and time.time() - status.st_mtime > _GRACE_SECONDS:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    remove(path)
            finally:
                os.close(descriptor)


def _remove_folder(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
