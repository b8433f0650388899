"""Child processes that cannot outlive pgdrill."""

import contextlib
import logging
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from pgdrill.errors import PgdrillError
from pgdrill.system import janitor, priority
from pgdrill.system.users import User

commands = logging.getLogger("pgdrill.commands")
"""Every command line, in a form that can be pasted. A run folder keeps it as commands.log."""

Argv = Sequence[str | os.PathLike[str]]
Stream = int | IO[Any] | None


def child_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """The caller's environment in the C locale, less libpq's variables: they may hold a password or a host."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("PG")}
    return {**kept, "LC_ALL": "C", **(extra or {})}


@contextlib.contextmanager
def spawn(
    argv: Argv,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    user: User | None = None,
    cgroup: Path | None = None,
    stdin: Stream = subprocess.DEVNULL,
    stdout: Stream = subprocess.DEVNULL,
    stderr: Stream = subprocess.DEVNULL,
    pass_fds: Sequence[int] = (),
    death_signal: int = signal.SIGKILL,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process in a group of its own. When the block ends, or pgdrill does, the group is ended.

    The child joins `cgroup` and becomes `user` before its only exec: after a chain of execs, perf's DWARF
    unwinder can pick a stale libc mapping. It gets `death_signal` first, and SIGKILL if it is slow to obey.
    Call this from the main thread: the kernel ties the parent-death signal to the calling thread.
    """

    def prepare() -> None:
        priority.share_with_session()
        if cgroup:
            (cgroup / "cgroup.procs").write_text("0")
        if user:
            os.setgroups([])
            os.setgid(user.gid)
            os.setuid(user.uid)
        janitor.die_with_parent(death_signal)

    words = [os.fspath(word) for word in argv]
    commands.info("%s", shlex.join(words))
    try:
        process = subprocess.Popen(
            words,
            env=child_environment(env),
            cwd=cwd,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=pass_fds,
            start_new_session=True,
            umask=0o022,
            preexec_fn=prepare,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise PgdrillError(f"cannot run {words[0]}: {getattr(error, 'strerror', None) or error}") from error
    try:
        janitor.watch("group", process.pid)
        yield process
    finally:
        if process.poll() is None:
            process.send_signal(death_signal)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        janitor.forget("group", process.pid)
        for pipe in (process.stdin, process.stdout, process.stderr):
            if pipe:
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()


def run(
    argv: Argv,
    *,
    timeout: float = 60,
    check: bool = True,
    feed: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    user: User | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a command to its end. With `check`, a failure raises an error that quotes the command's own words."""
    name = Path(argv[0]).name
    pipe = subprocess.PIPE
    with spawn(argv, env=env, cwd=cwd, user=user, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        try:
            out, err = (data.decode(errors="replace") for data in process.communicate(feed, timeout))
        except subprocess.TimeoutExpired:
            raise PgdrillError(f"{name} did not finish within {timeout:g} s") from None
    if check and process.returncode:
        raise PgdrillError(f"{name} {describe_exit(process.returncode)}:\n{tail(err or out)}")
    return subprocess.CompletedProcess(argv, process.returncode, out, err)


def describe_exit(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"


def tail(text: str, lines: int = 12) -> str:
    """The end of a tool's output, indented for an error message."""
    return "\n".join(f"  {line}" for line in text.strip().splitlines()[-lines:])


def wait_until(condition: Callable[[], object], timeout: float, interval: float = 0.005) -> bool:
    """Poll until the condition holds. False when the time ran out first."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(interval)
    return True
