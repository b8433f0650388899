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

commands = logging.getLogger("pgdrill.commands")  # every command line, fit to paste; a run keeps it as commands.log
spawned_pids: set[int] = set()  # the children that `spawn` is still in charge of

Argv = Sequence[str | os.PathLike[str]]
Stream = int | IO[Any] | None


def loggable(words: Sequence[str]) -> str:
    return shlex.join(map(redact_word, words))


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

    The process gets `death_signal` first, and SIGKILL after 10 s. The kernel ties the parent-death signal to the
    calling thread, so that thread must outlive the block.
    """
    arguments = [os.fspath(word) for word in argv]
    # libpq's variables are not inherited, because they may hold a password or a host.
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PG")} | {"LC_ALL": "C"}
    environment = {**(confinement.environment() if confinement else inherited), **(env or {})}
    commands.info("%s", loggable(arguments))
    if not shutil.which(arguments[0], path=environment.get("PATH")):
        raise PgdrillError(f"cannot run {arguments[0]}: it is not installed, or not executable")
    prefix = launchers(user, confinement, death_signal)
    gate = os.pipe() if cgroup else ()
    if gate:  # The child blocks on this pipe until it has been moved into the cgroup.
        prefix = ["/bin/bash", "-pc", f'read -r -u {gate[0]} && exec "$@" {gate[0]}<&-', arguments[0], *prefix]
    try:
        process = subprocess.Popen(
            [*prefix, *arguments],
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
        spawned_pids.add(process.pid)
        if cgroup and gate:
            (cgroup / "cgroup.procs").write_text(str(process.pid))
            os.sched_setaffinity(process.pid, os.sched_getaffinity(0))  # Before Linux 6.2, a move may reset it.
            os.write(gate[1], b"\n")
    except (OSError, subprocess.SubprocessError) as error:
        raise PgdrillError(f"cannot run {arguments[0]}: {getattr(error, 'strerror', None) or error}") from error
    finally:
        for end in gate:
            os.close(end)
    try:
        priority.renice_session(process.pid)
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
        spawned_pids.discard(process.pid)
        for pipe in (process.stdin, process.stdout, process.stderr):
            if pipe:
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()


def launchers(user: User | None, confinement: Confinement | None, death_signal: int) -> list[str]:
    """Return the wrappers to put before a command. They replace preexec_fn, which is unsafe with threads."""
    setpriv = shutil.which("setpriv") or shutil.which("setpriv", path=os.defpath)
    if not setpriv:
        raise PgdrillError("setpriv is not installed; install util-linux")
    arguments = confinement.launcher() if confinement else []
    arguments += [setpriv, f"--pdeathsig={signal.Signals(death_signal).name}"]
    if user:
        arguments += [f"--reuid={user.uid}", f"--regid={user.gid}", "--clear-groups", "--no-new-privs"]
    return [*arguments, "--"]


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
    """Run a command to its end. With `check`, a failure raises an error that quotes the command's output."""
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
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(timeout * 1000))


def process_state(pid: int) -> str:
    """Return R, S, D, T and so on, or "" for a process that is gone. Tight loops poll this; psutil costs double."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1].decode()
    except OSError:
        return ""


def describe_exit(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"


def tail(text: str, lines: int = 12) -> str:
    """Return the end of a tool's output, indented for an error message."""
    return "\n".join(f"  {line}" for line in text.strip().splitlines()[-lines:])


def wait_until(condition: Callable[[], object], timeout: float, interval: float = 0.005) -> bool:
    """Poll until the condition holds. Return False if the time ran out first.

    A long wait polls less often, at the price of ending 1% late: on a slow host, polling holds up what it waits for.
    """
    start = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - start) > timeout:
            return False
        time.sleep(max(interval, waited / 100))
    return True
