"""One run of a scenario's measured command, from its start until listeners have all that it sent."""

import re
import time
from collections.abc import Sequence

import psutil

from pgdrill.benchmark.loads.census import Census
from pgdrill.benchmark.loads.client.listeners import Receipts
from pgdrill.benchmark.loads.command_output import CommandResult
from pgdrill.benchmark.loads.side import Side
from pgdrill.benchmark.loads.transaction_log import TransactionLog
from pgdrill.postgres.servers.target import MONITOR_NAME, Roles, page_faults
from pgdrill.runs.schema import Delivery, Load, Role
from pgdrill.system.process import process_state, wait_until

GRACE_SECONDS = 5  # The wait for something overdue. After this long without a receipt, the missing ones count as lost.
_NEW_SESSION = re.compile(rf"^(\d+) \S* LOG:  connection authorized: (?!.*application_name={MONITOR_NAME})", re.M)
_QUIET_SECONDS = 0.2  # The wait for another receipt, if the expected number is uncertain.
_POLLS_AFTER_TIMEOUT = 3  # On a busy host, the time may run out before the listening client has had a CPU.
_IDLE_CPU_SECONDS = 0.0002  # A server that uses less between two polls is idle.


class CommandRun:
    # `finish` sets these attributes. `load` lacks what was sent and lost, which `check_delivery` adds.
    result: CommandResult
    load: Load
    counts: list[int]
    receipts: Receipts
    ended: float
    log: TransactionLog | None = None  # pgbench's log, which the caller reads after `finish`.

    def __init__(self, side: Side, census: Census | None, arguments: Sequence[object], options: str = "") -> None:
        """Start the command with extra `arguments`, and with server `options` for its sessions."""
        self.side = side
        self._census = census
        with side.reporting_server_crash():
            self._log_offset = side.cluster.log_size()
            self._counts, self._tally = side.listeners.counts(), side.listeners.tally()
            self._command_cpu = side.shell.commands_cpu_seconds()
            self._standby_cpu = side.standby_cpu()
            self._server_cpu = side.cluster.target.cpu_seconds()
            self._faults = page_faults(side.cluster.process.pid, of_children=True)
            self.started = time.time()
            side.start_command(list(map(str, arguments)), options)

    def sessions(self) -> list[int]:
        """Return the backend pid of each session that the command has opened so far."""
        return [int(pid) for pid in _NEW_SESSION.findall(self.side.cluster.log_since(self._log_offset))]

    def roles(self) -> Roles:
        notifiers: dict[int, Role] = dict.fromkeys(self.sessions(), "notifier")
        return notifiers | {listener.pid: "listener" for listener in self.side.listeners.all}

    def finish(self, seconds: float) -> "CommandRun":
        """Wait for the command to end, which should take about `seconds`, and for its notifications to arrive."""
        side, listeners, census = self.side, self.side.listeners, self._census
        with side.reporting_server_crash():
            result = self.result = side.await_command(seconds)
            at_end, self.ended = listeners.tally(), time.time()

            expected = census.expected(result.transactions) if census else None
            goal = None if expected is None else self._tally.received + expected
            certain = census is not None and census.is_certain_for(side.cluster.name)
            drain_seconds = drain(side, at_end.received, goal, certain=certain)
            sessions = self.sessions()
            wait_until(lambda: not any(map(psutil.pid_exists, sessions)), GRACE_SECONDS, 0.001)
            cpu_now = wait_idle(side)
            self.counts = [after - before for after, before in zip(listeners.counts(), self._counts, strict=True)]
            self.receipts = listeners.take_receipts()
            command_cpu = side.shell.commands_cpu_seconds() - self._command_cpu
            listening_cpu = at_end.cpu_seconds - self._tally.cpu_seconds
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
                    drain_seconds=drain_seconds,
                    transactions=result.transactions,
                ),
                cpu_seconds=None if cpu_now is None or self._server_cpu is None else cpu_now - self._server_cpu,
                client_busy=max(listening_cpu, command_cpu / side.call.threads) / (self.ended - self.started),
                client_cpu_seconds=command_cpu + listening_cpu + side.standby_cpu() - self._standby_cpu,
                page_faults=page_faults(side.cluster.process.pid, of_children=True) - self._faults,
            )
        return self


def drain(side: Side, received: int, goal: int | None, *, certain: bool) -> float:
    """Wait until listeners have `goal` receipts in all, or get no more. Return the seconds until the last receipt."""
    listeners, pids = side.listeners, [listener.pid for listener in side.listeners.all]
    started = last_receipt = time.monotonic()
    late_polls = 0
    while pids and received != goal and late_polls < _POLLS_AFTER_TIMEOUT:
        silence = time.monotonic() - last_receipt - listeners.drain_seconds
        timed_out = silence > GRACE_SECONDS or (silence > _QUIET_SECONDS and not certain and _all_asleep(pids))
        late_polls = late_polls + 1 if timed_out else 0
        time.sleep(0.002)
        if (total := listeners.tally().received) > received:
            received, last_receipt, late_polls = total, time.monotonic(), 0
    return last_receipt - started


def _all_asleep(pids: Sequence[int]) -> bool:
    return not any(process_state(pid) in ("R", "D") for pid in pids)


def wait_idle(side: Side, pids: Sequence[int] = (), timeout: float = 0.2) -> float | None:
    """Wait until the server uses no CPU, and none of `pids` waits for a CPU or a disk. Return the server's CPU time."""
    target, deadline = side.cluster.target, time.monotonic() + timeout
    used = target.cpu_seconds()
    while time.monotonic() < deadline:
        time.sleep(0.002)
        earlier, used = used, target.cpu_seconds()
        if used is None or earlier is None:
            break
        if used - earlier < _IDLE_CPU_SECONDS and _all_asleep(pids):
            earlier, used = used, target.cpu_seconds()  # One process may have woken another during that check.
            if used is None or used - earlier < _IDLE_CPU_SECONDS:
                break
    side.raise_if_failed()
    return used
