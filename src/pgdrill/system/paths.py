"""Where pgdrill's own files are."""

import contextlib
import grp
import os
import pwd
import stat
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.system.users import sudo_caller

_PACKAGE = Path(__file__).resolve().parent.parent
SCENARIOS = (_PACKAGE / "scenarios").resolve()
PROBES = (_PACKAGE / "probes").resolve()
PATCHES = (_PACKAGE / "patches").resolve()
GLOSSARY = (_PACKAGE / "glossary.md").resolve()


def cache_dir(part: str = "", *, writing: bool = False) -> Path:
    """Return the folder for sources, builds and the client. Root's is not in /root, which servers cannot enter."""
    if configured := os.environ.get("PGDRILL_CACHE"):
        root = Path(configured).resolve()
    elif os.geteuid() == 0:
        root = Path("/var/cache/pgdrill").resolve()
    else:
        root = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pgdrill").resolve()  # noqa: PTH111
    path, fix = root / part, "Set PGDRILL_CACHE to a folder that you alone can write"
    try:
        for folder in (*reversed(path.parents), path):
            if not folder.is_dir():
                folder.mkdir(0o755, exist_ok=True)
                folder.chmod(0o755)
            if _others_can_write(folder, above_cache=folder in root.parents):
                risk = f"the cache {root} holds programs that pgdrill runs, and somebody else can write to {folder}"
                raise PgdrillError(f"{risk}. {fix}")
    except OSError as error:
        raise PgdrillError(f"cannot make the cache {root}: {error.strerror}. {fix}") from error
    if writing and not os.access(path, os.W_OK):
        raise PgdrillError(f"cannot write to the cache {root}. {fix}")
    return path


def _others_can_write(folder: Path, *, above_cache: bool) -> bool:
    status, caller = folder.stat(), sudo_caller()
    if status.st_uid not in (0, os.geteuid(), caller.uid if caller else 0):
        return True
    if above_cache and status.st_mode & stat.S_ISVTX:
        return False  # In a sticky folder, such as /tmp, other users cannot replace an entry.
    return bool(status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and _group_is_shared(status)))


def _group_is_shared(status: os.stat_result) -> bool:
    try:
        group, owner = grp.getgrgid(status.st_gid), pwd.getpwuid(status.st_uid).pw_name
    except KeyError:
        return True
    return group.gr_name != owner or bool(set(group.gr_mem) - {owner})


def root_of(pid: int) -> Path:
    """Return the path to a process's root folder, which is not / for a server in a container."""
    with contextlib.suppress(OSError):
        if not Path(f"/proc/{pid}/ns/mnt").samefile("/proc/self/ns/mnt"):
            return Path(f"/proc/{pid}/root")
    return Path("/")
