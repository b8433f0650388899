"""The Bash process that runs a scenario, and the socket that its verbs talk over."""

import contextlib
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from pgdrill.benchmark.loads.script import Scenario
from pgdrill.benchmark.loads.transaction_log import TransactionLog, read_log
from pgdrill.errors import PgdrillError
from pgdrill.system.paths import SCENARIOS
from pgdrill.system.process import Argv, describe_exit, readable, spawn, tail
from pgdrill.system.scratch import scratch_folder

_POLL_SECONDS = 0.25
_LOG = "transactions"


class Shell:
    def __init__(
        self, name: str, process: subprocess.Popen[bytes], channel: socket.socket, folder: Path, logs: Path
    ) -> None:
        self._name = name
        self._process = process
        self.pid = process.pid
        self._channel = channel
        self._folder = folder
        self._logs = logs
        self._pending = b""
        channel.settimeout(_POLL_SECONDS)

    def reply(self, line: str) -> None:
        with contextlib.suppress(ConnectionError):  # the next request tells how the script ended
            self._channel.sendall(line.encode() + b"\n")

    def request(self, timeout: float, poll: Callable[[], None], doing: str) -> list[str] | None:
        """The script's next request, or None when it has ended well. `poll` may raise while it is awaited."""
        deadline, printed = time.monotonic() + timeout, self._printed()
        while (words := self._take()) is None:
            with contextlib.suppress(TimeoutError, ConnectionError):
                if data := self._channel.recv(65536):
                    self._pending += data
                    continue
            with contextlib.suppress(subprocess.TimeoutExpired):
                if status := self._process.wait(0.005):
                    raise PgdrillError(f"scenario {self._name} {describe_exit(status)}{self.output_tail()}")
                return None
            poll()
            if printed != (printed := self._printed()):
                deadline = time.monotonic() + timeout
            if time.monotonic() > deadline:
                raise PgdrillError(
                    f"scenario {self._name} hung {doing}: nothing for {timeout:.0f} s. "
                    f"If it only needs longer, raise --timeout{self.output_tail()}"
                )
        return words

    def has_output(self) -> bool:
        """Whether a request is waiting, or the script has ended."""
        return bool(self._pending) or readable(self._channel.fileno(), 0)

    def run_command(self, argv: Sequence[str], options: str) -> None:
        """Have `measure` run a command. A reply is split at spaces, so the words go by way of a file."""
        (self._folder / "output.words").write_bytes(b"".join(os.fsencode(word) + b"\0" for word in [options, *argv]))
        self.reply("run")

    def commands(self) -> list[int]:
        """The processes that the script has running, each after its parent."""
        return [child.pid for child in psutil.Process(self.pid).children(recursive=True)]

    def folder_now(self) -> Path:
        """The script's working directory."""
        return Path(psutil.Process(self.pid).cwd())

    def put(self, name: str, content: bytes) -> Path:
        """A file for the script's commands to read."""
        (self._folder / name).write_bytes(content)
        return self._folder / name

    def logging_arguments(self) -> list[str]:
        """They have pgbench write what `take_log` reads."""
        return ["--log", f"--log-prefix={self._logs / _LOG}"]

    def take_log(self, throttled: bool = False) -> TransactionLog:
        """pgbench writes a file for each thread. A patched one could leave a link or a pipe there instead."""

        def lines() -> Iterator[bytes]:
            for path in list(self._logs.glob(f"{_LOG}.*")):
                with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                    path.unlink()
                    yield from file

        return read_log(lines(), throttled)

    def output_tail(self) -> str:
        text = (self._folder / "script.log").read_text(errors="replace")
        return f":\n{tail(text)}" if text.strip() else ""

    def command_output(self) -> str:
        """What the measured command printed in its last run."""
        return (self._folder / "output").read_text(errors="replace")

    def commands_cpu_seconds(self) -> float:
        """CPU time of the script's commands that have ended."""
        times = psutil.Process(self._process.pid).cpu_times()
        return times.children_user + times.children_system

    def _printed(self) -> int:
        return (self._folder / "script.log").stat().st_size

    def _take(self) -> list[str] | None:
        count, _, rest = self._pending.partition(b"\0")
        if not rest:
            return None
        *words, rest = rest.split(b"\0", int(count))
        if len(words) < int(count):
            return None
        self._pending = rest
        return [os.fsdecode(word) for word in words]


@contextlib.contextmanager
def start_shell(
    scenario: Scenario, env: Mapping[str, str], cgroup: Path | None, logs: Path | None = None
) -> Iterator[Shell]:
    """`logs` is the folder for pgbench's log, if pgbench cannot write in the script's own."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        script = scenario.path
        if (clean := scenario.text.encode(errors="surrogateescape")) != script.read_bytes():
            script = folder / script.name
            script.write_bytes(clean)
        ours, theirs = map(stack.enter_context, socket.socketpair())
        variables = {
            **env,
            "SQL": str(SCENARIOS / "sql"),
            "HERE": str(scenario.path.parent),
            "PSQLRC": os.devnull,
            "PGDRILL_SOCKET": str(theirs.fileno()),
            "PGDRILL_OUTPUT": str(folder / "output"),
        }
        log = stack.enter_context((folder / "script.log").open("ab"))
        argv: Argv = ["bash", "-c", 'source "$1"; source "$2"', scenario.path, SCENARIOS / "lib" / "verbs.sh", script]
        process = stack.enter_context(
            spawn(argv, env=variables, cgroup=cgroup, stdout=log, stderr=log, pass_fds=[theirs.fileno()])
        )
        theirs.close()
        yield Shell(scenario.name, process, ours, folder, logs or folder)
