"""PostgreSQL source in a tarball, a folder or a git commit. It is only ever read."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pgdrill.errors import PgdrillError, UsageError
from pgdrill.postgres.builds import cache
from pgdrill.system import process
from pgdrill.system.scratch import scratch_folder

_TIMEOUT_SECONDS = 1800
_UNTAR = ("tar", "--force-local", "--no-same-owner", "--no-same-permissions", "-xf")
ASYNC_C = "src/backend/commands/async.c"


@dataclass(frozen=True)
class Source:
    identity: str  # changes whenever the content does
    label: str
    export: Callable[[Path], object]  # copies the tree to a new path
    commit: str | None = None  # the git commit, or for a working tree its HEAD
    edited: bool = False  # whether this is a working tree, which may differ from `commit`
    tarball: str = ""  # the digest of the tarball, if the source is one


def major_version(tree: Path) -> int:
    match = re.search(rb"(?m)^PACKAGE_VERSION='(\d+)", (tree / "configure").read_bytes())
    if not match:
        raise PgdrillError("the source's configure script names no PostgreSQL version")
    return int(match[1])


def tarball_source(tarball: Path) -> Source:
    digest = cache.file_digest(tarball)

    def unpack(into: Path) -> None:
        unpacked = into / "unpacked"
        unpacked.mkdir()
        done = process.run([*_UNTAR, tarball, "-C", unpacked], timeout=_TIMEOUT_SECONDS, check=False)
        if done.returncode:
            raise PgdrillError(f"cannot unpack {tarball}:\n{process.tail(done.stderr, 4)}")
        root = next((path for path in (unpacked, *unpacked.iterdir()) if _is_source(path)), None)
        if not root:
            raise _not_source(tarball)
        root.rename(into / "postgresql")

    def export(to: Path) -> None:
        tree = cache.entry("sources", digest[:16], unpack) / "postgresql"
        process.run(["cp", "-a", "--reflink=auto", tree, to], timeout=_TIMEOUT_SECONDS)

    return Source(digest, f"{tarball.name} (sha256 {digest[:12]})", export, tarball=digest)


def folder_source(folder: Path) -> Source:
    """Take the folder's files as they are. In a git checkout, uncommitted changes count and ignored files do not."""
    if not _is_source(folder):
        raise _not_source(folder)
    head = None
    if (folder / ".git").exists():
        listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").stdout
        paths = {folder / name for name in listed.split("\0")}
        commit = git(folder, "rev-parse", "HEAD", check=False)
        head = None if commit.returncode else commit.stdout.strip()
        origin = f"working tree at git {head[:12]}" if head else "working tree"
    elif (folder / "config.status").exists():
        raise UsageError(f"{folder} has been configured, and may hold objects with other flags: run `make distclean`")
    else:
        paths, origin = set(folder.rglob("*")), f"folder {folder.name}"
    files = sorted(str(path.relative_to(folder)) for path in paths if path.is_file())

    def digest(tree: Path) -> str:
        return cache.key([(name, cache.file_digest(tree / name)) for name in files])

    identity = digest(folder)

    def export(to: Path) -> None:
        for name in files:
            (to / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / name, to / name)
            (to / name).chmod(0o755 if os.access(to / name, os.X_OK) else 0o644)
        if digest(to) != identity:
            raise PgdrillError(f"{folder} changed while it was being built: run this again")

    return Source(identity, f"{origin} (content {identity[:12]})", export, head, edited=True)


def find_commit(repository: Path, ref: str) -> str:
    if not repository.is_dir() or git(repository, "rev-parse", "--git-dir", check=False).returncode:
        raise UsageError(f"git:{ref} needs a git checkout as --source, and {repository} is not one")
    parsed = git(repository, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}", check=False)
    if parsed.returncode:
        raise UsageError(f"{repository} has no commit called {ref}")
    return parsed.stdout.strip()


def commit_source(repository: Path, ref: str) -> Source:
    commit = find_commit(repository, ref)

    def export(to: Path) -> None:
        archive = to.with_suffix(".tar")
        git(repository, "archive", f"--output={archive}", commit)
        to.mkdir()
        process.run([*_UNTAR, archive, "-C", to], timeout=_TIMEOUT_SECONDS)
        if not _is_source(to):
            raise _not_source(f"git:{ref}")

    return Source(commit, f"git {commit[:12]}", export, commit)


def changes_since(repository: Path, commit: str, source: Source) -> bytes:
    """Return the patch from `commit` to `source`, without the files that git does not track."""
    with scratch_folder() as folder:
        options = ["--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--src-prefix=a/", "--dst-prefix=b/"]
        until = [] if source.edited or not source.commit else [source.commit]
        git(repository, "diff", *options, f"--output={folder / 'diff'}", commit, *until, "--")
        return (folder / "diff").read_bytes()


def git(repository: Path, *words: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    """Run git with no fsmonitor and no index refresh. The user named the repository, so any owner is accepted."""
    settings = ["-c", f"safe.directory={repository}", "-c", "core.fsmonitor=false", "-c", "diff.autoRefreshIndex=false"]
    return process.run(["git", *settings, "-C", repository, *words], timeout=_TIMEOUT_SECONDS, check=check)


def _is_source(tree: Path) -> bool:
    return (tree / "configure").is_file() and (tree / ASYNC_C).is_file()


def _not_source(what: object) -> UsageError:
    return UsageError(f"{what} is not PostgreSQL's source: it has no configure and {ASYNC_C}")
