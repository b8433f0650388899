"""Read what a measured command printed: pgbench's summary, or the ping-pong client's."""

import json
import math
import re
from dataclasses import dataclass

from pgdrill.errors import PgdrillError
from pgdrill.runs.loads import histogram
from pgdrill.runs.schema import Histogram
from pgdrill.system.process import tail

# Before PostgreSQL 14 there are two tps lines, and the second leaves out the time to connect. With -C, connecting is
# what is being measured, and the only line says "including reconnection times".
_TPS = re.compile(r"^tps = (\d+\.\d+) \((?:without initial|excluding conn|including reconn)", re.M)
_ABORT = re.compile(r"^.*(?:client \d+ (?:script \d+ )?aborted|Run was aborted).*", re.M)
_ERROR = re.compile(r"^.*pgbench: (?:error|fatal):.*", re.M)
# Without -n, pgbench first tries to vacuum its own tables, and says this if the scenario has none.
_IGNORED_ERROR = re.compile(r"^.*ERROR: .*\n(?:.*\n){0,2}?.*\(ignoring this error and continuing anyway\)\n", re.M)
_SUMMARY = re.compile(r"^(?:pgbench \(|query mode|number of|duration|latency|initial connection|tps = ).*", re.M)
_PING_PONG = '{"round_trips_ns"'


class NothingDone(PgdrillError):
    """pgbench's time limit ran out before any transaction had ended."""


class SessionTimedOut(PgdrillError):
    """pgbench aborted because of one of the server's timeouts, such as statement_timeout."""


@dataclass(frozen=True)
class CommandResult:
    transactions: int
    seconds: float
    clients: int
    connect_seconds: float = 0
    failed: int = 0
    throttled: bool = False
    latency_ms: float | None = None
    round_trips: Histogram | None = None
    received: int = 0  # Notifications that the command waited for itself.
    summary: str = ""  # The command's output, without anything that could quote a query.

    @property
    def tps(self) -> float:
        return self.transactions / self.seconds


def read_result(name: str, status: int, output: str) -> CommandResult:
    """Parse a command's output. Raise if the command failed or aborted, whatever else it printed."""
    output = _IGNORED_ERROR.sub("", output)
    failure = _ABORT.search(output) or (_ERROR.search(output) if status else None)
    if failure:
        excerpt = tail("\n".join(output[failure.start() :].splitlines()[:6]))
        if "aborted" not in failure[0]:
            raise PgdrillError(f"{name} failed:\n{excerpt}")
        error_type = SessionTimedOut if "timeout" in excerpt else PgdrillError
        raise error_type(f"{name} aborted:\n{excerpt}")
    if status:
        raise PgdrillError(f"{name} failed with status {status}" + (f":\n{tail(output)}" if output.strip() else ""))
    if (start := output.find(_PING_PONG)) >= 0:
        return _ping_pong_result(json.JSONDecoder().raw_decode(output, start)[0]["round_trips_ns"])

    tps = _TPS.findall(output)
    transactions = _number(output, "number of transactions actually processed: ")
    if transactions == 0:
        raise NothingDone(f"{name} completed no transaction:\n{tail(output)}")
    if len(tps) != 1 or transactions is None or not float(tps[0]):
        raise PgdrillError(f"{name} did not print one pgbench summary" + (f":\n{tail(output)}" if output else ""))
    return CommandResult(
        transactions=int(transactions),
        seconds=transactions / float(tps[0]),
        clients=int(_number(output, "number of clients: ") or 1),
        connect_seconds=(_number(output, "initial connection time = ") or 0) / 1000,
        failed=int(_number(output, "number of failed transactions: ") or 0),
        throttled="\nrate limit schedule lag" in output,
        latency_ms=_number(output, "latency average = "),
        summary="\n".join(_SUMMARY.findall(output)),
    )


def _ping_pong_result(nanoseconds: list[int]) -> CommandResult:
    trips, seconds = len(nanoseconds), math.fsum(nanoseconds) / 1e9
    warm = nanoseconds[1:] or nanoseconds  # Page faults in two new backends would make the first trip the maximum.
    return CommandResult(
        transactions=trips,
        seconds=seconds,
        clients=1,
        latency_ms=seconds / trips * 1000,
        round_trips=histogram([trip / 1000 for trip in warm]),
        received=2 * trips,
        summary=f"{trips} round trips in {seconds:.6f} s",
    )


def _number(output: str, label: str) -> float | None:
    match = re.search(rf"^{label}(\d+(?:\.\d+)?)", output, re.M)
    return float(match[1]) if match else None
