"""A load in its steady state: one pgbench stays connected, and it and its server are paused between turns.

Pausing and resuming wake every process, so a turn is measured from a little after the one to just before the other.
pgbench's log says afterwards which transactions fell in between.
"""

import contextlib
import os
import random
import signal
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import psutil
from msgspec.structs import replace

from pgdrill.benchmark.loads.accounts import audit_losses, receipts_between, settle
from pgdrill.benchmark.loads.command_run import PATIENCE_SECONDS, CommandRun, wait_quiet
from pgdrill.benchmark.loads.latency import Elapsed, Times
from pgdrill.benchmark.loads.pace import Pace
from pgdrill.benchmark.loads.pause_check import PausedLoad, pause_distortion
from pgdrill.benchmark.loads.placement import Pin, allowed_cpus, place
from pgdrill.benchmark.loads.side import Side
from pgdrill.benchmark.loads.transaction_log import count_between
from pgdrill.benchmark.loads.turns import UNWATCHED, During, Turn
from pgdrill.capture.recorder import Receipt
from pgdrill.errors import PgdrillError
from pgdrill.postgres.servers.shared_memory import age, ring_buffers
from pgdrill.postgres.servers.target import Roles, own_cpu_seconds, page_faults, wal_position
from pgdrill.runs.schema import Load
from pgdrill.system.pausing import pauser
from pgdrill.system.priority import realtime_priority
from pgdrill.system.process import wait_until

_ENDLESS = 2_000_000  # seconds for pgbench's -T. SIGALRM ends it as its own timer would
_WARM_UP_SECONDS = 0.09
_TURN_SECONDS = 0.025  # a VM's speed changes by a third within a tenth of a second
_LEAD_SECONDS = 0.002
_LONG_LEAD_SHARE = 0.2  # of a long turn, so that the waits which the pause cut short are over before it is measured
_SATURATED = 0.92  # of the CPUs that the load may use
_EDGES_A_TURN = 3
_TRANSACTIONS_A_TURN = 4  # of each client
_FEWEST_EACH, _FEWEST = 2, 20  # transactions of each client, and in all
_DRAIN_SECONDS = 60


class LoadCannotPause(PgdrillError):
    """The server timed a session out while it was paused."""


@dataclass(eq=False)
class _Turn(Turn):
    cpu_seconds: float | None
    client_seconds: tuple[float, float]
    """CPU time of pgbench and of the listening client."""
    paced: Turn | None = None
    """For a turn from a standstill to a standstill, the part in which pgbench ran."""
    received: int | None = None
    """For such a turn."""


class SteadyTurns:
    def __init__(self, side: Side, pace: Pace, pin: Pin, resources: contextlib.ExitStack, why_long: str = "") -> None:
        """Starts the load, ages its backends and warms it up. It is paused on return; `resources` lets it go.

        Given a reason in `why_long`, it takes all of a block's time in one turn.
        """
        self.side = side
        self.transcript: list[str] = []
        self._pace = pace
        self._edges = [0.0]
        self._running: list[Turn] = []
        self._awake = False
        self._wal_start = wal_position(side.cluster.target)
        buffers = ring_buffers(side.cluster.target)
        self._shift = time.time() - time.monotonic()  # as pgbench does, so that setting the clock moves neither
        self._run = CommandRun(side, pace.census, ["-T", _ENDLESS, *side.shell.logging_arguments()])
        with realtime_priority():
            self._wait_connected()
            clients = [self._pgbench, *(pid for pid in side.shell.commands() if pid != self._pgbench)]
            self._server = side.cluster.target.pids()
            everything = [*clients, side.listeners.pid, *self._server]
            self._all = resources.enter_context(pauser(everything, [side.cgroup, side.cluster.target.cgroup]))
            self._command = resources.enter_context(pauser([self._pgbench]))
            self._all.pause()
            placed = place(side, pin, self._pgbench, self._backends)
            self.conditions = replace(placed, method="steady", long_turns=bool(why_long), reason=why_long)
            self._cpus = len(set().union(*map(allowed_cpus, everything)))
            age(self._backends, buffers)
        self._warm_up()
        self._faults = self._count_faults()

    def least_seconds(self) -> float:
        return max(_FEWEST, _FEWEST_EACH * self._pace.clients) / self._pace.tps

    def turn_seconds(self, budget: float) -> float:
        if self.conditions.long_turns:
            return budget
        usual = max(_TURN_SECONDS, _EDGES_A_TURN * self._edge)
        if (crowded := self._crowded_seconds) <= usual:
            return usual
        return max(usual, budget / max(1, int(budget / crowded)))

    def turn(self, seconds: float, during: During = UNWATCHED) -> Turn:
        self._raise_if_ended()
        # At random, or a load that waits for the disk would always be met in the same phase.
        long_lead = _LONG_LEAD_SHARE * seconds if self.conditions.long_turns else 0
        lead = max(_LEAD_SECONDS, self._edge, long_lead) * random.uniform(0.5, 1.5)
        if self._awake:  # from a standstill, queues have to build up again
            lead += self.least_seconds()
        with realtime_priority(), self._resumed():
            time.sleep(lead)
            with during, self._metered() as turn:
                time.sleep(seconds)
        return turn

    @contextlib.contextmanager
    def awake(self) -> Iterator[None]:
        with realtime_priority():
            self._all.resume()
            self._stand()
        self._awake = True
        try:
            yield
        finally:
            self._awake = False
        self._command.resume()
        self._all.pause()
        self._warm_up()

    def exact_turn(self, seconds: float) -> Turn:
        self._raise_if_ended()
        received = self.side.listeners.tally().received
        with realtime_priority(), self._metered() as turn, self._resumed():
            time.sleep(seconds / 10)
            with self._metered() as turn.paced:
                time.sleep(seconds * 9 / 10)
        turn.received = self.side.listeners.tally().received - received
        return turn

    def finish(self, timed: Sequence[Turn] = ()) -> None:
        self._raise_if_ended()
        self._faults = max(0, self._count_faults() - self._faults)
        os.kill(self._pgbench, signal.SIGALRM)
        self._running.append(Turn(self._now(), float("inf")))
        self._all.resume()
        with self._minding_timeouts():
            logged = self._run.finish(self.least_seconds()).transactions
        self._log = self.side.shell.take_log()
        if len(self._log) != logged:
            raise PgdrillError(f"pgbench logged {len(self._log):,} of its {logged:,} transactions; is the disk full?")
        wal_end = wal_position(self.side.cluster.target)  # before `settle`, which may run the command again
        self._whole = settle(self._run, self._pace, self._log, self._elapsed(timed))
        if logged and wal_end and self._wal_start:
            self._whole.wal_bytes_each = (wal_end - self._wal_start) / logged
        self._pace.tps = len(self._log) / sum(turn.seconds for turn in self._running[:-1])
        audit_losses(self.side, self._pace, [self._whole])
        self.transcript.append(f"{self._run.result.summary}\n(That tps and latency include the pauses between turns.)")

    def pause_distortion(self, timed: Sequence[Turn], steal: float) -> str:
        turns = [turn for turn in timed if isinstance(turn, _Turn)]
        cpu_seconds = sum((turn.cpu_seconds or 0) + sum(turn.client_seconds) for turn in turns)
        cores = cpu_seconds / sum(turn.seconds for turn in turns)
        # While some of a crowd's clients wait, the others keep the CPUs full, and the throughput does not change.
        if self._pace.clients > 1 and cores > _SATURATED * self._cpus:
            return ""
        times = np.array([(start, end) for client in self._log.by_client.values() for _, start, end in client])
        starts, ends = self._running_time(times[~np.isnan(times[:, 0])]).T / 1e6
        edges = self._running_time(1e6 * np.array([(turn.start, turn.end) for turn in turns])) / 1e6
        return pause_distortion(PausedLoad(starts, ends, edges, self._pace.clients, cores), steal)

    def loads(self, turns: Sequence[Turn]) -> list[Load]:
        """As one. Its delivery is that of the whole load, since a notification may arrive in a later turn."""
        mine = [turn for turn in turns if isinstance(turn, _Turn)]
        whole, census, seconds = self._whole, self._pace.census, sum(turn.seconds for turn in mine)
        assert whole.delivery and whole.transactions and self.side.call
        # From a standstill, pgbench learns of the last turn's results and not of this one's.
        count = sum(
            count_between(self._log.starts if one.paced else self._log.ends, one.start, one.end) for one in mine
        )
        sent = None if whole.notifications is None else whole.notifications * count / whole.transactions
        received = [turn.received for turn in mine if turn.received is not None]
        if census.fan_out and received and not (whole.delivery.lost or whole.delivery.duplicated):
            sent = sum(received) / census.fan_out
        cpu = [turn.cpu_seconds for turn in mine if turn.cpu_seconds is not None]
        pgbench, listening = (sum(column) for column in zip(*(turn.client_seconds for turn in mine), strict=True))
        failed = sum(count_between(self._log.failures, turn.start, turn.end) for turn in mine)
        load = replace(
            whole,
            seconds=seconds,
            transactions=count,
            failed_transactions=failed,
            notifications=sent,
            latency_ms=1000 * seconds * self._pace.clients / (count + failed) if count else None,  # as pgbench has it
            cpu_seconds=sum(cpu) if len(cpu) == len(mine) else None,
            client_busy=max(pgbench / min(self.side.call.threads, self._pace.clients), listening) / seconds,
            page_faults=round(self._faults * count / whole.transactions),
        )
        return [load]

    def paces(self, turns: Sequence[Turn]) -> list[Load]:
        return self.loads([turn.paced or turn for turn in turns if isinstance(turn, _Turn)])

    def receipts(self, turn: Turn) -> list[Receipt] | None:
        """Less those of a transaction that pgbench had not yet sent when it was paused."""
        resumed = next(one.start for one in self._running if one.start > turn.end)
        return receipts_between(self._run, self._log, turn.start, turn.end, resumed)

    def roles(self) -> Roles:
        return self._run.roles()

    @property
    def _crowded_seconds(self) -> float:
        """The least turn where notifiers and listeners both queue for the CPUs. Frequent pauses there raise the tps,
        by as much as half if they come several times in each transaction."""
        crowded = self._pace.clients > 1 and len(self.side.listeners.all) > 1
        return crowded * _TRANSACTIONS_A_TURN * self._pace.clients / self._pace.tps

    @property
    def _edge(self) -> float:
        """How long a pause takes. It grows with the number of processes, and with the time that an fsync takes."""
        return statistics.median(self._edges[-16:])

    def _now(self) -> float:
        return time.monotonic() + self._shift

    @contextlib.contextmanager
    def _resumed(self) -> Iterator[None]:
        start = self._now()
        (self._command if self._awake else self._all).resume()
        yield
        end = self._now()
        if self._awake:
            self._stand()
        else:
            self._all.pause()
            self._edges.append(self._now() - end)
        self._running.append(Turn(start, end))

    @contextlib.contextmanager
    def _metered(self) -> Iterator[_Turn]:
        def meters() -> tuple[float, float, float | None, float]:
            clients = own_cpu_seconds(self._pgbench), own_cpu_seconds(self.side.listeners.pid)
            return *clients, self.side.cluster.target.cpu_seconds(self._server), self._now()

        pgbench, listening, server, start = meters()
        turn = _Turn(start, start, None, (0, 0))
        yield turn
        pgbench_now, listening_now, server_now, turn.end = meters()
        turn.client_seconds = (pgbench_now - pgbench, listening_now - listening)
        turn.cpu_seconds = None if server is None or server_now is None else server_now - server

    def _warm_up(self) -> None:
        turns = 1 if self._crowded_seconds > _TURN_SECONDS else 3
        for _ in range(turns):
            self.turn(max(_WARM_UP_SECONDS, self.least_seconds()) / turns)

    def _stand(self) -> None:
        """Stop pgbench alone, and let the server and the listeners finish what it has asked for."""
        self._command.pause()
        wait_quiet(self.side, [*self._backends, self.side.listeners.pid], _DRAIN_SECONDS)

    def _wait_connected(self) -> None:
        def connected() -> bool:
            self._raise_if_ended()
            return len(self._run.sessions()) > self._pace.clients  # pgbench first opens one to look around

        patience = self.side.bench.timeout + 3 * self._pace.connect_seconds
        if not wait_until(connected, patience, 0.002):
            raise PgdrillError(f"pgbench did not connect within {patience:.0f} s. If it needs longer, raise --timeout")
        self._backends = self._run.sessions()[-self._pace.clients :]
        for pid in self.side.shell.commands():
            with contextlib.suppress(psutil.Error):
                if psutil.Process(pid).name() == "pgbench" and str(_ENDLESS) in psutil.Process(pid).cmdline():
                    self._pgbench = pid  # a wrapper of the same name comes earlier
        if not hasattr(self, "_pgbench"):
            wait_until(self.side.shell.has_output, PATIENCE_SECONDS)
            self._raise_if_ended()
            raise LoadCannotPause("pgbench is not among the scenario's own processes")

    def _raise_if_ended(self) -> None:
        with self.side.reporting_server_crash():
            self.side.raise_if_failed()
        if self.side.shell.has_output():
            if hasattr(self, "_all"):
                self._all.resume()  # a server that is dying says why only when it runs
            with self._minding_timeouts():
                self._run.finish(0)
            raise PgdrillError("pgbench ended before pgdrill told it to")

    @contextlib.contextmanager
    def _minding_timeouts(self) -> Iterator[None]:
        try:
            yield
        except PgdrillError as error:
            if "timeout" in str(error) and "pgbench aborted" in str(error):
                raise LoadCannotPause("the server timed its sessions out during a pause") from error
            raise

    def _count_faults(self) -> int:
        return sum(map(page_faults, self._backends))

    def _running_time(self, times: Times) -> Times:
        """Converts Unix times to a clock that stands still during pauses. Both are in microseconds."""
        edges = 1e6 * np.array([(turn.start, min(turn.end, turn.start + _ENDLESS)) for turn in self._running])
        ran = np.cumsum(edges[:, 1] - edges[:, 0])
        readings = np.column_stack([np.append(0, ran[:-1]), ran]).ravel()
        return np.asarray(np.interp(times, edges.ravel(), readings))

    def _elapsed(self, timed: Sequence[Turn]) -> Elapsed | None:
        """Running time, for what began in a timed turn."""
        timed_edges = 1e6 * np.array([(turn.start, turn.end) for turn in timed]).ravel()

        def elapsed(sent: Times, arrived: Times) -> Times:
            took = self._running_time(arrived) - self._running_time(sent)
            return np.where(np.searchsorted(timed_edges, sent) % 2 == 1, took, np.nan)

        return elapsed if timed else None
