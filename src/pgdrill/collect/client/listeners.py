"""The listeners of one server, held by one client process."""

import contextlib
import select
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from pgdrill.errors import PgdrillError
from pgdrill.system.process import describe_exit, spawn, tail

_REPLY_SECONDS = 60


class Listener(NamedTuple):
    pid: int
    channel: str
    drain_seconds: float
    recorded: bool


class Tally(NamedTuple):
    received: int
    cpu_seconds: float


class Listeners:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self.all: list[Listener] = []

    @property
    def drain_seconds(self) -> float:
        """The longest that any listener goes without reading."""
        return max((listener.drain_seconds for listener in self.all), default=0)

    def add(self, channel: str, drain_seconds: float = 0, recorded: bool = False) -> None:
        """Connect a listener, and return once its LISTEN is acknowledged."""
        reply = self._ask(f"listen {round(drain_seconds * 1000)} {int(recorded)} {channel}")
        self.all.append(Listener(int(reply[1]), channel, drain_seconds, recorded))

    def tally(self) -> Tally:
        received, nanoseconds = map(int, self._ask("total"))
        return Tally(received, nanoseconds / 1e9)

    def counts(self) -> list[int]:
        return list(map(int, self._ask("counts")))

    def take_receipts(self) -> list[tuple[int, int, int]]:
        """(listener, payload, microseconds of Unix time) since the last call, in the order of arrival."""
        numbers = map(int, self._ask("receipts"))
        return list(zip(numbers, numbers, numbers, strict=True))

    def check(self) -> None:
        if self._process.poll() is not None:
            assert self._process.stderr
            words = self._process.stderr.read().decode(errors="replace")
            cause = f"stopped:\n{tail(words, 6)}" if words else describe_exit(self._process.returncode)
            raise PgdrillError(f"the listening client {cause}")

    def _ask(self, request: str) -> list[bytes]:
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(request.encode(errors="surrogateescape") + b"\n")
            self._process.stdin.flush()
        if not select.select([self._process.stdout], [], [], _REPLY_SECONDS)[0]:
            raise PgdrillError(f"the listening client did not answer within {_REPLY_SECONDS} s")
        reply: bytes = self._process.stdout.readline()
        if not reply.endswith(b"\n"):
            self._process.wait()
            self.check()
        return reply.split()


@contextlib.contextmanager
def start_listeners(program: Path, env: Mapping[str, str]) -> Iterator[Listeners]:
    pipe = subprocess.PIPE
    with spawn([program, "listen"], env=env, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        yield Listeners(process)
