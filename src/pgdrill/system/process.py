"""Child processes that cannot outlive pgdrill."""

import contextlib
import logging
import os
import select
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from pgdrill.errors import PgdrillError
from pgdrill.system import janitor, priority
from pgdrill.system.confinement import Confinement
from pgdrill.system.redaction import redact_word
from pgdrill.system.users import User

commands = logging.getLogger("pgdrill.commands")
"""Every command line, in a form that can be pasted. A run folder keeps it as commands.log."""

Argv = Sequence[str | os.PathLike[str]]
Stream = int | IO[Any] | None

spawned: set[int] = set()
"""The pids of the children that `spawn` is still in charge of."""


def loggable(words: Sequence[str]) -> str:
    return shlex.join(map(redact_word, words))


def _inherited_environment() -> dict[str, str]:
    """The caller's environment in the C locale, less libpq's variables: they may hold a password or a host."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("PG")}
    return {**kept, "LC_ALL": "C"}


@contextlib.contextmanager
def spawn(
    argv: Argv,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    user: User | None = None,
    cgroup: Path | None = None,
    confinement: Confinement | None = None,
    stdin: Stream = subprocess.DEVNULL,
    stdout: Stream = subprocess.DEVNULL,
    stderr: Stream = subprocess.DEVNULL,
    pass_fds: Sequence[int] = (),
    death_signal: int = signal.SIGKILL,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process in a group of its own. When the block ends, or pgdrill does, the group is ended.

    It gets `death_signal` first, and SIGKILL if it is slow to obey. The kernel ties the parent-death signal to the
    calling thread, so that must outlive the block.
    """
    words = [os.fspath(word) for word in argv]
    environment = {**(confinement.environment() if confinement else _inherited_environment()), **(env or {})}
    commands.info("%s", loggable(words))
    if not shutil.which(words[0], path=environment.get("PATH")):
        raise PgdrillError(f"cannot run {words[0]}: it is not installed, or not executable")
    prefix = launchers(user, confinement, death_signal)
    gate = os.pipe() if cgroup else ()
    if gate:  # it waits there until it has been moved
        prefix[:0] = ["/bin/bash", "-pc", f'read -r -u {gate[0]} && exec "$@" {gate[0]}<&-', words[0]]
    try:
        process = subprocess.Popen(
            [*prefix, *words],
            env=environment,
            cwd=cwd,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=[*pass_fds, *gate[:1]],
            start_new_session=True,
            umask=0o022,
        )
        janitor.watch("group", process.pid)
        spawned.add(process.pid)
        if cgroup and gate:
            (cgroup / "cgroup.procs").write_text(str(process.pid))
            os.sched_setaffinity(process.pid, os.sched_getaffinity(0))  # Before Linux 6.2, a move may reset it.
            os.write(gate[1], b"\n")
    except (OSError, subprocess.SubprocessError) as error:
        raise PgdrillError(f"cannot run {words[0]}: {getattr(error, 'strerror', None) or error}") from error
    finally:
        for end in gate:
            os.close(end)
    try:
        priority.share_with_session(process.pid)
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
        spawned.discard(process.pid)
        for pipe in (process.stdin, process.stdout, process.stderr):
            if pipe:
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()


def launchers(user: User | None, confinement: Confinement | None, death_signal: int) -> list[str]:
    """Programs that each prepare one thing and exec the next: beside threads, no Python may run in a forked child."""
    setpriv = shutil.which("setpriv") or shutil.which("setpriv", path=os.defpath)
    if not setpriv:
        raise PgdrillError("setpriv is not installed; install util-linux")
    words = confinement.launcher() if confinement else []
    words += [setpriv, f"--pdeathsig={signal.Signals(death_signal).name}"]
    words += [f"--reuid={user.uid}", f"--regid={user.gid}", "--clear-groups", "--no-new-privs"] if user else []
    return [*words, "--"]


def run(
    argv: Argv,
    *,
    timeout: float = 60,
    check: bool = True,
    feed: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    user: User | None = None,
    cgroup: Path | None = None,
    confinement: Confinement | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a command to its end. With `check`, a failure raises an error that quotes the command's own words."""
    name = Path(argv[0]).name
    pipe = subprocess.PIPE
    with spawn(
        argv, env=env, cwd=cwd, user=user, cgroup=cgroup, confinement=confinement, stdin=pipe, stdout=pipe, stderr=pipe
    ) as process:
        try:
            out, err = (data.decode(errors="replace") for data in process.communicate(feed, timeout))
        except subprocess.TimeoutExpired:
            raise PgdrillError(f"{name} did not finish within {timeout:g} s") from None
    if check and process.returncode:
        raise PgdrillError(f"{name} {describe_exit(process.returncode)}:\n{tail(err or out)}")
    return subprocess.CompletedProcess(argv, process.returncode, out, err)


def readable(descriptor: int, timeout: float) -> bool:
    waiter = select.poll()
    waiter.register(descriptor, select.POLLIN)
    return bool(waiter.poll(timeout * 1000))


def process_state(pid: int) -> str:
    """As ps(1) has it, such as R, S, D or T. Empty once the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1].decode()
    except OSError:
        return ""


def describe_exit(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"


def tail(text: str, lines: int = 12) -> str:
    """The end of a tool's output, indented for an error message."""
    return "\n".join(f"  {line}" for line in text.strip().splitlines()[-lines:])


def wait_until(condition: Callable[[], object], timeout: float, interval: float = 0.005) -> bool:
    """Poll until the condition holds. False when the time ran out first.

    A long wait polls less often, at the price of ending 1% late: on a slow host, polling holds up what it waits for.
    """
    start = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - start) > timeout:
            return False
        time.sleep(max(interval, waited / 100))
    return True
