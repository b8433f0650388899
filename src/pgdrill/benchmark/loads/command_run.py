"""One run of a scenario's measured command, from its start until listeners have all that it sent."""

import re
import time
from collections.abc import Sequence

import psutil

from pgdrill.benchmark.loads.census import Census
from pgdrill.benchmark.loads.client.listeners import Receipts
from pgdrill.benchmark.loads.command_output import CommandResult
from pgdrill.benchmark.loads.side import Side
from pgdrill.postgres.servers.target import MONITOR_NAME, Roles, page_faults
from pgdrill.runs.schema import Delivery, Load, Role
from pgdrill.system.process import process_state, wait_until

PATIENCE_SECONDS = 5
"""Without a receipt, before the missing ones count as lost."""

_NEW_SESSION = re.compile(rf"^(\d+) \S* LOG:  connection authorized: (?!.*application_name={MONITOR_NAME})", re.M)
_QUIET_SECONDS = 0.2  # without a receipt, when it is not certain how many are due
_LAST_CHANCES = 3


class CommandRun:
    result: CommandResult
    load: Load
    """As yet without what was sent, and so without what was lost."""
    counts: list[int]
    receipts: Receipts
    ended: float
    """These are there once it has finished."""

    def __init__(self, side: Side, census: Census | None, arguments: Sequence[object], options: str = "") -> None:
        """Starts it, with more `arguments`, and with server `options` for its sessions."""
        self.side = side
        self._census = census
        with side.reporting_server_crash():
            self._offset = side.cluster.log_size()
            self._counts, self._tally = side.listeners.counts(), side.listeners.tally()
            self._command_cpu = side.shell.commands_cpu_seconds()
            self._server_cpu = side.cluster.target.cpu_seconds()
            self._faults = page_faults(side.cluster.process.pid, of_children=True)
            self.started = time.time()
            side.start_command(list(map(str, arguments)), options)

    def sessions(self) -> list[int]:
        """The backends of all that it has opened so far."""
        return [int(pid) for pid in _NEW_SESSION.findall(self.side.cluster.log_since(self._offset))]

    def roles(self) -> Roles:
        notifiers: dict[int, Role] = dict.fromkeys(self.sessions(), "notifier")
        return notifiers | {listener.pid: "listener" for listener in self.side.listeners.all}

    def finish(self, seconds: float) -> Load:
        """Wait for its end, which is due in about `seconds`."""
        side, listeners, census = self.side, self.side.listeners, self._census
        assert side.call
        with side.reporting_server_crash():
            result = self.result = side.await_command(seconds)
            at_end, self.ended = listeners.tally(), time.time()

            due = census.expected(result.transactions) if census else None
            goal = None if due is None else self._tally.received + due
            drained = drain(side, at_end.received, goal, certain=bool(census and census.trusted(side.cluster.name)))
            sessions = self.sessions()
            wait_until(lambda: not any(map(psutil.pid_exists, sessions)), PATIENCE_SECONDS, 0.001)
            cpu_now = wait_quiet(side)
            self.counts = [after - before for after, before in zip(listeners.counts(), self._counts, strict=True)]
            self.receipts = listeners.take_receipts()
            command_cpu = (side.shell.commands_cpu_seconds() - self._command_cpu) / side.call.threads
            self.load = Load(
                seconds=result.seconds,
                transactions=result.transactions,
                failed_transactions=result.failed,
                notifications=None,
                clients=result.clients,
                listeners=len(listeners.all),
                drain_interval=listeners.drain_seconds,
                latency_ms=result.latency_ms,
                round_trips=result.round_trips,
                delivery=Delivery(
                    expected=None,
                    received=sum(self.counts) + result.received,
                    received_at_end=at_end.received - self._tally.received + result.received,
                    drain_seconds=drained,
                    transactions=result.transactions,
                ),
                cpu_seconds=None if cpu_now is None or self._server_cpu is None else cpu_now - self._server_cpu,
                client_busy=max(at_end.cpu_seconds - self._tally.cpu_seconds, command_cpu)
                / (self.ended - self.started),
                page_faults=page_faults(side.cluster.process.pid, of_children=True) - self._faults,
            )
        return self.load


def drain(side: Side, received: int, goal: int | None, *, certain: bool) -> float:
    """Wait until listeners have `goal` receipts in all, or get no more. Returns how long the last one took to come."""
    listeners = side.listeners
    started = last_receipt = time.monotonic()
    last_chances = 0
    # On a busy host the time may run out while the client has yet to read, so it is asked a few more times.
    while listeners.all and received != goal and last_chances < _LAST_CHANCES:
        silent = time.monotonic() - last_receipt - listeners.drain_seconds
        is_over = silent > PATIENCE_SECONDS or (silent > _QUIET_SECONDS and not certain and _asleep(side))
        last_chances = last_chances + 1 if is_over else 0
        time.sleep(0.002)
        if (now := listeners.tally().received) > received:
            received, last_receipt, last_chances = now, time.monotonic(), 0
    return last_receipt - started


def _asleep(side: Side) -> bool:
    return not any(process_state(listener.pid) in ("R", "D") for listener in side.listeners.all)


def wait_quiet(side: Side, backends: Sequence[int] = (), timeout: float = 0.2) -> float | None:
    """Wait until the server uses no CPU, and none of `backends` waits for one or for the disk. Returns its CPU time."""
    target, deadline = side.cluster.target, time.monotonic() + timeout
    used = target.cpu_seconds()
    while time.monotonic() < deadline:
        time.sleep(0.002)
        earlier, used = used, target.cpu_seconds()
        if used is None or earlier is None:
            break
        if used - earlier < 0.0002 and not any(process_state(pid) in ("R", "D") for pid in backends):
            earlier, used = used, target.cpu_seconds()  # one of them may have woken another meanwhile
            if used is None or used - earlier < 0.0002:
                break
    side.raise_if_failed()
    return used
