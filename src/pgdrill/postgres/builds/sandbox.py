"""Work with a build that may be hostile: a patch from a mailing list runs its own makefile and its own programs."""

import contextlib
import itertools
import os
import pwd
import stat
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pgdrill.postgres.builds import cache
from pgdrill.postgres.builds.errors import BuildFailed
from pgdrill.system import process
from pgdrill.system.confinement import Confinement
from pgdrill.system.scratch import cgroup_if_allowed
from pgdrill.system.users import User, server_user

_FIRST_UID = 60800  # neither Debian nor systemd gives these out


@dataclass(frozen=True)
class Sandbox:
    folder: Path
    user: User | None
    cgroup: Path | None

    def start(
        self, argv: process.Argv, cwd: Path, env: Mapping[str, str] | None = None, pass_fds: Sequence[int] = ()
    ) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
        """With its input from one pipe, and all its output to another."""
        return process.spawn(
            argv,
            cwd=cwd,
            env=env,
            user=self.user,
            cgroup=self.cgroup,
            confinement=Confinement([self.folder]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=pass_fds,
        )


@contextlib.contextmanager
def sandbox(folder: Path) -> Iterator[Sandbox]:
    """Lend a folder of the cache to a user that nothing else runs as. Afterwards it is safe for root to read."""
    with _spare_user() as user:
        if user:
            for path, _ in _contents(folder):
                os.chown(path, *user, follow_symlinks=False)
        with cgroup_if_allowed() as cgroup:  # which ends whatever a makefile leaves running
            yield Sandbox(folder, user, cgroup)
        _take_back(folder, user)


def run_confined(argv: process.Argv, folder: Path | None = None, timeout: float = 60) -> str:
    """Run one of a build's programs as its server runs, and return its output. It can write only in `folder`."""
    with cgroup_if_allowed() as cgroup:
        confinement, cwd = Confinement([folder] if folder else []), folder or Path("/")
        return process.run(
            argv, timeout=timeout, cwd=cwd, user=server_user(), cgroup=cgroup, confinement=confinement
        ).stdout


@contextlib.contextmanager
def _spare_user() -> Iterator[User | None]:
    if os.geteuid() != 0:
        yield None
        return
    taken = {entry.pw_uid for entry in pwd.getpwall()}
    for uid in itertools.filterfalse(taken.__contains__, itertools.count(_FIRST_UID)):
        with cache.if_unused(f"user-{uid}") as unused:
            if unused:
                yield User(uid, uid)
                return


def _take_back(folder: Path, user: User | None) -> None:
    contents = list(_contents(folder))  # before any changes hands: two may be one file
    for path, status in contents:
        if stat.S_ISLNK(status.st_mode):
            target = Path(os.path.realpath(path))
            own = target.is_relative_to(folder) or _is_public(target)
        else:  # a hard link to another's file keeps its owner
            own = stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR)
            own &= status.st_uid == (user.uid if user else os.geteuid())
        if not own:
            raise BuildFailed(f"{path.relative_to(folder)} leads out of the source tree, which no build may")
        if user:
            os.chown(path, 0, 0, follow_symlinks=False)
        if not stat.S_ISLNK(status.st_mode):
            path.chmod(0o755 if status.st_mode & stat.S_IXUSR else 0o644)


def _is_public(file: Path) -> bool:
    """Whether anyone may read it anyway. Links in a tree are replaced, and never written through."""
    reachable = file.is_file() and all(folder.stat().st_mode & stat.S_IXOTH for folder in file.parents)
    return reachable and bool(file.stat().st_mode & stat.S_IROTH) and not file.is_relative_to("/proc")


def _contents(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    yield folder, (status := folder.lstat())
    if stat.S_ISDIR(status.st_mode):
        for path in folder.iterdir():
            yield from _contents(path)
