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
from pgdrill.postgres.builds.build import BuildFailed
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
        """Start a program with a pipe as its input, and one pipe for its output and errors."""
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

    def run(self, argv: process.Argv, cwd: Path, stdin: bytes = b"") -> tuple[int, str]:
        """Return a program's exit status and output."""
        with self.start(argv, cwd) as child:
            output = child.communicate(stdin)[0]
            return child.returncode, output.decode(errors="replace")


@contextlib.contextmanager
def sandbox(folder: Path) -> Iterator[Sandbox]:
    """For the block, give a cache folder to a user that nothing else runs as. Afterwards root can safely read it."""
    with _spare_user() as user:
        if user:
            for path, _ in _contents(folder):
                os.chown(path, *user, follow_symlinks=False)
        with cgroup_if_allowed() as cgroup:  # Leaving it ends whatever a makefile left running.
            yield Sandbox(folder, user, cgroup)
        _reclaim(folder, user)


def run_confined(argv: process.Argv, folder: Path | None = None, timeout: float = 60) -> str:
    """Run one of a build's programs as its server runs, and return its output. It can write only in `folder`."""
    with cgroup_if_allowed() as cgroup:
        confinement, cwd = Confinement([folder] if folder else []), folder or Path("/")
        done = process.run(argv, timeout=timeout, cwd=cwd, user=server_user(), cgroup=cgroup, confinement=confinement)
        return done.stdout


@contextlib.contextmanager
def _spare_user() -> Iterator[User | None]:
    if os.geteuid() != 0:
        yield None
        return
    taken = {entry.pw_uid for entry in pwd.getpwall()}
    for uid in itertools.count(_FIRST_UID):
        if uid in taken:
            continue
        with cache.if_unused(f"user-{uid}") as unused:
            if unused:
                yield User(uid, uid)
                return


def _reclaim(folder: Path, user: User | None) -> None:
    """Restore the owner and plain modes of everything in the folder, and refuse whatever leads out of it."""
    contents = list(_contents(folder))  # Read every owner first, since two paths may be hard links to one file.
    for path, status in contents:
        if stat.S_ISLNK(status.st_mode):
            target = Path(os.path.realpath(path))
            allowed = target.is_relative_to(folder) or _is_public(target)
        else:  # A hard link to another user's file keeps that owner.
            allowed = stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR)
            allowed &= status.st_uid == (user.uid if user else os.geteuid())
        if not allowed:
            raise BuildFailed(f"{path.relative_to(folder)} leads out of the source tree, which no build may")
        if user:
            os.chown(path, 0, 0, follow_symlinks=False)
        if not stat.S_ISLNK(status.st_mode):
            path.chmod(0o755 if status.st_mode & stat.S_IXUSR else 0o644)


def _is_public(file: Path) -> bool:
    """Tell whether every user may read the file. Links in a tree are replaced, and never written through."""
    reachable = file.is_file() and all(folder.stat().st_mode & stat.S_IXOTH for folder in file.parents)
    return reachable and bool(file.stat().st_mode & stat.S_IROTH) and not file.is_relative_to("/proc")


def _contents(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    status = folder.lstat()
    yield folder, status
    if stat.S_ISDIR(status.st_mode):
        for path in folder.iterdir():
            yield from _contents(path)
