"""The listeners of one server, held by one client process."""

import contextlib
import select
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from pgdrill.benchmark.loads.verbs import ListenersCall
from pgdrill.errors import PgdrillError
from pgdrill.system.process import describe_exit, spawn, tail

_REPLY_SECONDS = 60


class Channel(NamedTuple):
    database: str  # A notification never leaves its database.
    name: str


class Listener(NamedTuple):
    pid: int
    channels: frozenset[Channel]
    call: ListenersCall


Receipts = npt.NDArray[np.void]  # An array of client.c's Receipt structs, in the order of arrival.
RECEIPT = np.dtype([("microseconds", "i8"), ("payload", "i8"), ("listener", "i4"), ("sender", "i4")])


class Tally(NamedTuple):
    received: int
    cpu_seconds: float


class Listeners:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self.pid = process.pid
        self.all: list[Listener] = []
        self.drain_seconds: float = 0  # The longest that any listener goes without reading.

    def add(self, call: ListenersCall, drain_seconds: float) -> None:
        """Connect one listener, and return once its LISTENs are acknowledged."""
        names = call.channels_of(len(self.all))
        fields = [f"listen {round(drain_seconds * 1000)}", call.database, call.user, call.options, *names]
        pid = int(self._ask("\t".join(fields))[1])
        self.all.append(Listener(pid, frozenset(Channel(call.database, name) for name in names), call))
        self.drain_seconds = max(drain_seconds, self.drain_seconds)

    def count_by_channel(self, group: str | None = None) -> Counter[Channel]:
        members = [listener for listener in self.all if group in (None, listener.call.name)]
        return Counter(channel for listener in members for channel in listener.channels)

    def tally(self) -> Tally:
        received, nanoseconds = map(int, self._ask("total"))
        return Tally(received, nanoseconds / 1e9)

    def counts(self) -> list[int]:
        return list(map(int, self._ask("counts")))

    def take_receipts(self) -> Receipts:
        """Return the receipts since the last call."""
        assert self._process.stdout
        [count] = map(int, self._ask("receipts"))
        data = self._process.stdout.read(count * RECEIPT.itemsize)
        return np.frombuffer(data, RECEIPT, len(data) // RECEIPT.itemsize)

    def raise_if_failed(self) -> None:
        if self._process.poll() is not None:
            assert self._process.stderr
            stderr = self._process.stderr.read().decode(errors="replace")
            cause = f"stopped:\n{tail(stderr, 6)}" if stderr else describe_exit(self._process.returncode)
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
            self.raise_if_failed()
        return reply.split()


@contextlib.contextmanager
def start_listeners(program: Path, env: Mapping[str, str], cgroup: Path | None = None) -> Iterator[Listeners]:
    pipe = subprocess.PIPE
    with spawn([program, "listen"], env=env, cgroup=cgroup, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        yield Listeners(process)
