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
_SCRATCH = "scratch"  # the folder for the script's own files
_LOG_PREFIX = "transactions"


class Shell:
    def __init__(
        self, name: str, process: subprocess.Popen[bytes], connection: socket.socket, folder: Path, log_folder: Path
    ) -> None:
        self._name, self._process, self.pid, self._socket = name, process, process.pid, connection
        self._folder, self._log_folder, self._script_log = folder, log_folder, folder / "script.log"
        self.scratch, self._pending = folder / _SCRATCH, b""
        connection.settimeout(_POLL_SECONDS)

    def reply(self, line: str) -> None:
        with contextlib.suppress(ConnectionError):  # The next `request` reports how the script ended.
            self._socket.sendall(line.encode() + b"\n")

    def request(self, timeout: float, poll: Callable[[], None], doing: str) -> list[str] | None:
        """Return the script's next request, or None if it has ended well. `poll` is called meanwhile, and may raise."""
        deadline, output_size = time.monotonic() + timeout, self._script_log.stat().st_size
        while (words := self._pop_request()) is None:
            with contextlib.suppress(TimeoutError, ConnectionError):
                if data := self._socket.recv(65536):
                    self._pending += data
                    continue
            with contextlib.suppress(subprocess.TimeoutExpired):
                if status := self._process.wait(0.005):
                    raise PgdrillError(f"scenario {self._name} {describe_exit(status)}{self.output_tail()}")
                return None
            poll()
            if (size := self._script_log.stat().st_size) != output_size:  # A script that prints is not hung.
                deadline, output_size = time.monotonic() + timeout, size
            if time.monotonic() > deadline:
                advice = f"If it only needs longer, raise --timeout{self.output_tail()}"
                raise PgdrillError(f"scenario {self._name} hung {doing}: nothing for {timeout:.0f} s. {advice}")
        return words

    def has_request(self) -> bool:
        """Tell whether a request is waiting, or the script has ended."""
        return bool(self._pending) or readable(self._socket.fileno(), 0)

    def run_command(self, argv: Sequence[str], options: str) -> None:
        """Have `measure` run a command. A reply is split at spaces, so the words go by way of a file."""
        self.write_file("output.words", b"".join(os.fsencode(word) + b"\0" for word in [options, *argv]))
        self.reply("run")

    def descendants(self) -> list[int]:
        """Return the pids of the processes that the script has running, each after its parent."""
        return [child.pid for child in psutil.Process(self.pid).children(recursive=True)]

    def cwd(self) -> Path:
        return Path(psutil.Process(self.pid).cwd())

    def write_file(self, name: str, content: bytes) -> Path:
        (self._folder / name).write_bytes(content)
        return self._folder / name

    def logging_arguments(self) -> list[str]:
        """Return the arguments that make pgbench write the log that `take_log` reads."""
        return ["--log", f"--log-prefix={self._log_folder / _LOG_PREFIX}"]

    def take_log(self, throttled: bool = False) -> TransactionLog:
        """Read and delete pgbench's log, a file for each thread. A patched pgbench could leave a link or pipe there."""

        def lines() -> Iterator[bytes]:
            for path in list(self._log_folder.glob(f"{_LOG_PREFIX}.*")):
                with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                    path.unlink()
                    yield from file

        return read_log(lines(), throttled)

    def output_tail(self) -> str:
        text = self._script_log.read_text(errors="replace")
        return f":\n{tail(text)}" if text.strip() else ""

    def command_output(self) -> str:
        """Return what the measured command printed in its last run."""
        return (self._folder / "output").read_text(errors="replace")

    def commands_cpu_seconds(self) -> float:
        """Return the CPU time of the script's commands that have ended."""
        times = psutil.Process(self.pid).cpu_times()
        return times.children_user + times.children_system

    def _pop_request(self) -> list[str] | None:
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
    scenario: Scenario, env: Mapping[str, str], cgroup: Path | None, log_folder: Path | None = None
) -> Iterator[Shell]:
    """Start the script. `log_folder` takes pgbench's log, if pgbench cannot write in the script's scratch folder."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        script = scenario.path
        normalized = scenario.text.encode(errors="surrogateescape")
        if normalized != script.read_bytes():
            script = folder / script.name
            script.write_bytes(normalized)
        parent_end, child_end = map(stack.enter_context, socket.socketpair())
        variables = {**env, "SQL": str(SCENARIOS / "sql"), "HERE": str(scenario.path.parent), "PSQLRC": os.devnull}
        variables |= {"PGDRILL_SOCKET": str(child_end.fileno()), "PGDRILL_OUTPUT": str(folder / "output")}
        (folder / _SCRATCH).mkdir()
        variables["PGDRILL_SCRATCH"] = str(folder / _SCRATCH)
        log = stack.enter_context((folder / "script.log").open("ab"))
        argv: Argv = ["bash", "-c", 'source "$1"; source "$2"', scenario.path, SCENARIOS / "lib" / "verbs.sh", script]
        process = stack.enter_context(
            spawn(argv, env=variables, cgroup=cgroup, stdout=log, stderr=log, pass_fds=[child_end.fileno()])
        )
        child_end.close()
        yield Shell(scenario.name, process, parent_end, folder, log_folder or folder)
