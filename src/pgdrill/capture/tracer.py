"""A tracing tool as a child process."""

import contextlib
import os
import re
import signal
import time
from collections.abc import Callable, Mapping, Sequence

from pgdrill.errors import PgdrillError, Unavailable
from pgdrill.system.process import Argv, describe_exit, spawn, tail, wait_until
from pgdrill.system.scratch import scratch_folder

_ATTACH_SECONDS = 120
_EXIT_SECONDS = 300
_REMINDER_SECONDS = 2
_WARNING = re.compile(r"(?m)^\S* ?WARNING: .*\n(?:.*\n[ \t]*~+\n)?(?:HINT: .*\n)?")  # with the code that it marks


class Died(PgdrillError):
    """A tracer ended before it was told to, or failed on its way out."""

    warning_id = "tracer-died"


class NotAttached(Unavailable):
    """A probe could not attach, or not all of it."""

    warning_id = "probe-not-attached"


class Tracer:
    """The tool's output goes to files in a scratch folder, so the tool never waits for pgdrill."""

    def __init__(self, name: str, resources: contextlib.ExitStack) -> None:
        self.name = name
        self._resources = resources
        folder = resources.enter_context(scratch_folder())
        self.output = folder / "output"
        self._errors = folder / "errors"

    def start(
        self, argv: Argv, env: Mapping[str, str] | None = None, pass_fds: Sequence[int] = (), stdout: int | None = None
    ) -> None:
        with self.output.open("ab") as output, self._errors.open("ab") as errors:
            child = spawn(argv, env=env, stdout=stdout or output, stderr=errors, pass_fds=pass_fds)
            self._process = self._resources.enter_context(child)
        self.pid = self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait_ready(self, ready: Callable[[], bool]) -> None:
        if not wait_until(lambda: not self.running or ready(), _ATTACH_SECONDS, interval=0.01):
            raise Unavailable(f"{self.name} did not attach within {_ATTACH_SECONDS} s")
        if self._process.poll() == -signal.SIGKILL:
            raise Died(f"{self.name} {self._describe_exit()} while it was starting")
        if not self.running and os.geteuid() != 0 and "perf_event_paranoid" in self.messages():
            raise Unavailable(f"kernel.perf_event_paranoid keeps {self.name} from this user; run pgdrill with sudo")
        if not self.running:
            raise Unavailable(f"{self.name} cannot attach here; `pgdrill doctor` names the fix{self._error_excerpt()}")

    def raise_if_failed(self) -> None:
        if not self.running:
            raise Died(f"{self.name} {self._describe_exit()} while it was recording{self._error_excerpt()}")

    def interrupt(self, signum: int = signal.SIGINT) -> None:
        self._process.send_signal(signum)

    def wait(self, ok_statuses: Sequence[int] = (0,), reminder: int | None = None) -> None:
        """Wait for the tool to exit. `reminder` is a signal to keep sending until then."""
        deadline = time.monotonic() + _EXIT_SECONDS
        while not wait_until(lambda: not self.running, _REMINDER_SECONDS, 0.02):
            if time.monotonic() > deadline:
                raise Died(f"{self.name} did not stop within {_EXIT_SECONDS} s")
            if reminder:
                self.interrupt(reminder)
        if self._process.returncode not in ok_statuses:
            raise Died(f"{self.name} {self._describe_exit()} before it had written its results{self._error_excerpt()}")

    def messages(self) -> str:
        """Return its standard error, less bpftrace's complaint about a limit that kernels since 5.11 do not apply."""
        lines = self._errors.read_text(errors="replace").splitlines(keepends=True)
        return "".join(line for line in lines if "RLIMIT_MEMLOCK" not in line)

    def _describe_exit(self) -> str:
        return describe_exit(self._process.returncode) if self._process.returncode else "ended"

    def _error_excerpt(self) -> str:
        """Quote six lines from the tool's first error on, or else its last six. Warnings are not why it ended."""
        lines = _WARNING.sub("", self.messages()).strip().splitlines()
        first = next((index for index, line in enumerate(lines) if re.search(r"\b(ERROR|Error)\b", line)), -6)
        excerpt = tail("\n".join(lines[first:][:6]))
        return f":\n{excerpt}" if excerpt else ""
