"""A load in its steady state: one pgbench stays connected, and it and its server are paused between turns.

Pausing and resuming wake every process, so a turn is measured from a little after resuming to just before pausing.
pgbench's log says afterwards which transactions fell in between.
"""

import contextlib
import os
import random
import signal
import statistics
import time
from collections.abc import Iterator, Sequence
from functools import partial

import psutil
from msgspec.structs import replace

from pgdrill.benchmark.loads.command_run import GRACE_SECONDS, CommandRun, wait_idle
from pgdrill.benchmark.loads.delivery import check_delivery, receipts_between
from pgdrill.benchmark.loads.pause_check import Distortion, PausedLoad, pause_distortion
from pgdrill.benchmark.loads.placement import Pin, allowed_cpus, place
from pgdrill.benchmark.loads.side import LoadTimedOut, Side
from pgdrill.benchmark.loads.steady_results import (
    MeteredTurn,
    load_in_turns,
    running_elapsed,
    running_time,
    times_in_turns,
    turn_edges,
)
from pgdrill.benchmark.loads.traits import LoadTraits, add_sampled_losses
from pgdrill.benchmark.loads.turns import UNTRACED, Context, Turn
from pgdrill.capture.recorder import Receipt
from pgdrill.errors import PgdrillError
from pgdrill.postgres.servers.shared_memory import prefault_buffers, ring_buffers
from pgdrill.postgres.servers.target import Roles, own_cpu_seconds, page_faults, wal_position
from pgdrill.runs.schema import Load, TransactionTimes
from pgdrill.system.pausing import pauser
from pgdrill.system.priority import realtime_priority
from pgdrill.system.process import wait_until

_ENDLESS_SECONDS = 2_000_000  # This is pgbench's -T. SIGALRM ends the run early, as pgbench's own timer would.
_WARM_UP_SECONDS = 0.09
_TURN_SECONDS = 0.025  # A VM's speed changes by a third within a tenth of a second.
_LEAD_SECONDS = 0.002  # The lead is the unmeasured start of a turn.
_LONG_LEAD_SHARE = 0.2  # A long turn's lead lets the waits that the pause cut short end before measuring starts.
_SATURATED_SHARE = 0.92  # of the CPUs that the load may use
_MIN_TURN_TO_PAUSE_RATIO = 3
_CONTENDED_TURN_TRANSACTIONS = 4  # of each client
_MIN_TRANSACTIONS = 20
_MIN_TRANSACTIONS_PER_CLIENT = 2
_DRAIN_SECONDS = 60


class LoadCannotPause(PgdrillError):
    """The load has to run in restarted slices. The message is the reason that the run records."""


class SteadyTurns:
    def __init__(
        self, side: Side, traits: LoadTraits, pin: Pin, resources: contextlib.ExitStack, why_long: str = ""
    ) -> None:
        """Start the load, age its backends, warm it up and pause it. Closing `resources` resumes it.

        Given a reason in `why_long`, the load takes all of a block's time in one turn.
        """
        self.side = side
        self.transcript: list[str] = []
        self._traits = traits
        self._pause_durations = [0.0]
        self._running: list[Turn] = []  # Every span in which the load ran, leads included.
        self._server_stays_running = False
        self._wal_start = wal_position(side.cluster.target)
        buffers = ring_buffers(side.cluster.target)
        self._clock_offset = time.time() - time.monotonic()  # Like pgbench, ignore later changes of the system clock.
        self._run = CommandRun(side, traits.census, ["-T", _ENDLESS_SECONDS, *side.shell.logging_arguments()])
        with realtime_priority():
            self._backends = self._await_backends()
            self._pgbench = self._find_pgbench()
            clients = [self._pgbench, *(pid for pid in side.shell.descendants() if pid != self._pgbench)]
            self._server_pids = side.cluster.target.pids()
            pids = [*clients, side.listeners.pid, *self._server_pids, *side.standby_pids()]
            cgroups = [side.cgroup, *(server.target.cgroup for server in (side.cluster, side.standby) if server)]
            self._side_pauser = resources.enter_context(pauser(pids, cgroups))
            self._pgbench_pauser = resources.enter_context(pauser([self._pgbench]))
            self._side_pauser.pause()
            placed = place(side, pin, self._pgbench, self._backends)
            self.conditions = replace(placed, method="steady", long_turns=bool(why_long), reason=why_long)
            self._cpu_count = len(set().union(*map(allowed_cpus, pids)))
            prefault_buffers(self._backends, buffers)
        warm_up = self._warm_up()
        cpu_seconds = sum(turn.server_cpu_seconds or 0 for turn in warm_up)
        self.busy_cpus = cpu_seconds / sum(turn.seconds for turn in warm_up)
        self._faults_at_start = sum(map(page_faults, self._backends))

    def min_seconds(self) -> float:
        return max(_MIN_TRANSACTIONS, _MIN_TRANSACTIONS_PER_CLIENT * self._traits.clients) / self._traits.tps

    def turn_seconds(self, budget: float) -> float:
        if self.conditions.long_turns:
            return budget
        usual = max(_TURN_SECONDS, _MIN_TURN_TO_PAUSE_RATIO * self._pause_seconds())
        contended = self._contended_turn_seconds()
        return usual if contended <= usual else max(usual, budget / max(1, int(budget / contended)))

    def turn(self, seconds: float, during: Context = UNTRACED) -> MeteredTurn:
        self._raise_if_ended()
        long_lead = _LONG_LEAD_SHARE * seconds if self.conditions.long_turns else 0
        # The lead is random, or a load that waits for the disk would always be met in the same phase.
        lead = max(_LEAD_SECONDS, self._pause_seconds(), long_lead) * random.uniform(0.5, 1.5)
        if self._server_stays_running:  # The server has gone idle, so its queues have to build up again.
            lead += self.min_seconds()
        with realtime_priority(), self._resumed():
            time.sleep(lead)
            with during, self._metered() as turn:
                time.sleep(seconds)
        return turn

    @contextlib.contextmanager
    def server_running(self) -> Iterator[None]:
        with realtime_priority():
            self._side_pauser.resume()
            self._pause_pgbench_and_drain()
        self._server_stays_running = True
        try:
            yield
        finally:
            self._server_stays_running = False
        self._pgbench_pauser.resume()
        self._side_pauser.pause()
        self._warm_up()

    def exact_turn(self, seconds: float) -> Turn:
        self._raise_if_ended()
        received = self.side.listeners.tally().received
        with realtime_priority(), self._metered() as turn, self._resumed():
            time.sleep(seconds / 10)
            with self._metered() as turn.full_rate_part:
                time.sleep(seconds * 9 / 10)
        turn.received = self.side.listeners.tally().received - received
        return turn

    def finish(self, timed: Sequence[Turn] = ()) -> None:
        self._raise_if_ended()
        faults = max(0, sum(map(page_faults, self._backends)) - self._faults_at_start)
        os.kill(self._pgbench, signal.SIGALRM)
        resumed = self._now()
        self._running.append(Turn(resumed, resumed + _ENDLESS_SECONDS))
        self._side_pauser.resume()
        count = self._await_pgbench(self.min_seconds()).transactions
        self._log = self._run.log = self.side.shell.take_log()
        if len(self._log) != count:
            raise PgdrillError(f"pgbench logged {len(self._log):,} of its {count:,} transactions; is the disk full?")
        wal_end = wal_position(self.side.cluster.target)  # Read it first: `check_delivery` may run the command again.
        elapsed = partial(running_elapsed, self._running, timed) if timed else None
        self._total = replace(check_delivery(self._run, self._traits, elapsed), page_faults=faults)
        if count and wal_end and self._wal_start:
            self._total.wal_bytes_each = (wal_end - self._wal_start) / count
        self._traits.tps = len(self._log) / sum(span.seconds for span in self._running[:-1])
        add_sampled_losses(self.side, self._traits, [self._total])
        self.transcript.append(f"{self._run.result.summary}\n(That tps and latency include the pauses between turns.)")

    def pause_distortion(self, timed: Sequence[Turn], steal: float) -> Distortion | None:
        turns = [turn for turn in timed if isinstance(turn, MeteredTurn)]
        cpu_seconds = sum(turn.client_cpu_seconds + (turn.server_cpu_seconds or 0) for turn in turns)
        cores = cpu_seconds / sum(turn.seconds for turn in turns)
        # While some clients wait, the others keep the CPUs full, and the throughput does not change.
        if self._traits.clients > 1 and cores > _SATURATED_SHARE * self._cpu_count:
            return None
        starts, ends = running_time(self._running, self._log.spans()).T / 1e6
        edges = running_time(self._running, turn_edges(turns)) / 1e6
        return pause_distortion(PausedLoad(starts, ends, edges, self._traits.clients, cores), steal)

    def loads(self, turns: Sequence[Turn]) -> list[Load]:
        metered = [turn for turn in turns if isinstance(turn, MeteredTurn)]
        return [load_in_turns(metered, self._total, self._log, self._traits.census, self.side.call.threads)]

    def full_rate_loads(self, turns: Sequence[Turn]) -> list[Load]:
        return self.loads([turn.full_rate_part or turn for turn in turns if isinstance(turn, MeteredTurn)])

    def transaction_times(self, turns: Sequence[Turn]) -> TransactionTimes | None:
        # The last span is left out, because what was still running then had to compete with the clients' exits.
        return times_in_turns(self._log.spans(), self._running[:-1], turns)

    def receipts(self, turn: Turn) -> list[Receipt] | None:
        # A later receipt is from a transaction that pgbench had begun, but not yet sent, when it was paused.
        next_resume = next(span.start for span in self._running if span.start > turn.end)
        return receipts_between(self._run, turn.start, turn.end, next_resume)

    def roles(self) -> Roles:
        return self._run.roles()

    def _contended_turn_seconds(self) -> float:
        """Return the shortest turn for a load in which notifiers and listeners both queue for the CPUs, or else 0.

        Frequent pauses raise the tps of such a load, by as much as half if they come several times in a transaction.
        """
        if self._traits.clients > 1 and len(self.side.listeners.all) > 1:
            return _CONTENDED_TURN_TRANSACTIONS * self._traits.clients / self._traits.tps
        return 0

    def _pause_seconds(self) -> float:
        """Return how long pausing takes. That grows with the number of processes, and with the time of an fsync."""
        return statistics.median(self._pause_durations[-16:])

    def _now(self) -> float:
        return time.monotonic() + self._clock_offset

    @contextlib.contextmanager
    def _resumed(self) -> Iterator[None]:
        start = self._now()
        (self._pgbench_pauser if self._server_stays_running else self._side_pauser).resume()
        yield
        end = self._now()
        if self._server_stays_running:
            self._pause_pgbench_and_drain()
        else:
            self._side_pauser.pause()
            self._pause_durations.append(self._now() - end)
        self._running.append(Turn(start, end))

    @contextlib.contextmanager
    def _metered(self) -> Iterator[MeteredTurn]:
        def read_clocks() -> tuple[float, float, float, float | None, float]:
            clients = own_cpu_seconds(self._pgbench), own_cpu_seconds(self.side.listeners.pid), self.side.standby_cpu()
            return *clients, self.side.cluster.target.cpu_seconds(self._server_pids), self._now()

        pgbench, listening, standby, server, start = read_clocks()
        turn = MeteredTurn(start, start)
        yield turn
        pgbench_now, listening_now, standby_now, server_now, turn.end = read_clocks()
        turn.pgbench_cpu_seconds, turn.listening_client_cpu_seconds = pgbench_now - pgbench, listening_now - listening
        turn.standby_cpu_seconds = standby_now - standby
        turn.server_cpu_seconds = None if server is None or server_now is None else server_now - server

    def _warm_up(self) -> list[MeteredTurn]:
        turns = 1 if self._contended_turn_seconds() > _TURN_SECONDS else 3
        return [self.turn(max(_WARM_UP_SECONDS, self.min_seconds()) / turns) for _ in range(turns)]

    def _pause_pgbench_and_drain(self) -> None:
        self._pgbench_pauser.pause()
        wait_idle(self.side, [*self._backends, self.side.listeners.pid], _DRAIN_SECONDS)

    def _await_backends(self) -> list[int]:
        def connected() -> bool:
            self._raise_if_ended()
            return len(self._run.sessions()) > self._traits.clients  # pgbench first opens one more, for its set-up.

        timeout = self.side.testbed.timeout + 3 * self._traits.connect_seconds
        if not wait_until(connected, timeout, 0.002):
            raise PgdrillError(f"pgbench did not connect within {timeout:.0f} s. If it needs longer, raise --timeout")
        return self._run.sessions()[-self._traits.clients :]

    def _find_pgbench(self) -> int:
        for pid in reversed(self.side.shell.descendants()):  # Children come first, since a wrapper may share the name.
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.name() == "pgbench" and str(_ENDLESS_SECONDS) in process.cmdline():
                    return pid
        wait_until(self.side.shell.has_request, GRACE_SECONDS)
        self._raise_if_ended()
        raise LoadCannotPause("pgbench is not among the scenario's own processes")

    def _raise_if_ended(self) -> None:
        with self.side.reporting_server_crash():
            self.side.raise_if_failed()
        if self.side.shell.has_request():
            if hasattr(self, "_side_pauser"):
                self._side_pauser.resume()  # A dying server can only log the cause while it runs.
            self._await_pgbench(0)
            raise PgdrillError("pgbench ended before pgdrill told it to")

    def _await_pgbench(self, seconds: float) -> Load:
        try:
            return self._run.finish(seconds).load
        except LoadTimedOut as error:
            raise LoadCannotPause("the server timed its sessions out during a pause") from error
