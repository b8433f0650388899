"""A load that cannot be paused: its command is run anew for each turn, which is then called a slice."""

import contextlib
import math
import statistics
import time
from collections.abc import Sequence

from pgdrill.benchmark.loads.command_output import NothingDone
from pgdrill.benchmark.loads.command_run import GRACE_SECONDS, CommandRun
from pgdrill.benchmark.loads.delivery import check_delivery, receipts_between
from pgdrill.benchmark.loads.latency import wall_clock_elapsed
from pgdrill.benchmark.loads.side import Side
from pgdrill.benchmark.loads.traits import LoadTraits, add_sampled_losses
from pgdrill.benchmark.loads.turns import UNTRACED, Context, Turn
from pgdrill.capture.recorder import Receipt
from pgdrill.postgres.servers.target import Roles
from pgdrill.runs.loads import histogram
from pgdrill.runs.schema import Conditions, Load, Role, TransactionTimes

_WARM_UP_SECONDS = 0.2
_SHORT_SLICE_SECONDS = 0.1
_MANY_CLIENTS = 32  # So many new backends take a while to get going and to exit, and need long slices.
_LONG_SLICE_SECONDS = 2
_MIN_SLICE_TRANSACTIONS = 5


class RestartedTurns:
    def __init__(self, side: Side, traits: LoadTraits, conditions: Conditions) -> None:
        self.side, self.conditions, self._traits = side, conditions, traits
        self.transcript: list[str] = []
        self._loads: dict[Turn, Load] = {}
        self._traced: dict[Turn, CommandRun] = {}
        self._roles: dict[int, Role] = {}
        self._latencies: dict[Turn, list[float]] = {}
        warm_up = self._checked_load(self._slice(_WARM_UP_SECONDS))
        self.busy_cpus = (warm_up.cpu_seconds or 0) / warm_up.seconds
        self.transcript.clear()

    def min_seconds(self) -> float:
        # One client can stop after a count of transactions. Several would stop at different times and leave the
        # server ever less loaded, so they need pgbench's -T, which takes whole seconds.
        drain, traits = self.side.listeners.drain_seconds, self._traits
        if traits.clients > 1 or drain or self.conditions.throttled:
            return max(1, round(3 * drain), round(_MIN_SLICE_TRANSACTIONS * traits.clients / traits.tps))
        return max(_SHORT_SLICE_SECONDS, _MIN_SLICE_TRANSACTIONS / traits.tps)

    def turn_seconds(self, budget: float) -> float:
        if self._traits.clients < _MANY_CLIENTS:
            return self.min_seconds()
        return max(self.min_seconds(), min(_LONG_SLICE_SECONDS, budget))

    def turn(self, seconds: float, during: Context = UNTRACED) -> Turn:
        start = time.time()
        with during:
            run = self._slice(seconds)
        load = self._checked_load(run, timed=during is UNTRACED)
        turn = Turn(start, start + load.seconds)
        self._loads[turn] = load
        if during is not UNTRACED:
            self._traced[turn] = run
        elif run.log:
            self._latencies[turn] = run.log.warm_latencies()
        return turn

    def connect_only(self) -> Load:
        """Run one transaction for each client, the cost of which is nearly all connecting and disconnecting."""
        return self._checked_load(self._run("-t", 1, 1))

    def server_running(self) -> Context:
        return UNTRACED

    def exact_turn(self, seconds: float) -> Turn:
        return self.turn(seconds, contextlib.nullcontext())  # Any context but UNTRACED marks the turn as traced.

    def finish(self, timed: Sequence[Turn] = ()) -> None:
        add_sampled_losses(self.side, self._traits, self.loads(timed))

    def pause_distortion(self, timed: Sequence[Turn], steal: float) -> None:
        return None  # This load is never paused.

    def loads(self, turns: Sequence[Turn]) -> list[Load]:
        return [self._loads[turn] for turn in turns]

    full_rate_loads = loads

    def transaction_times(self, turns: Sequence[Turn]) -> TransactionTimes | None:
        latencies = [latency for turn in turns for latency in self._latencies.get(turn, ())]
        return TransactionTimes(histogram(latencies), max(latencies)) if latencies else None

    def receipts(self, turn: Turn) -> list[Receipt] | None:
        return receipts_between(self._traced[turn], 0, math.inf, math.inf)

    def roles(self) -> Roles:
        return self._roles

    def _slice(self, seconds: float) -> CommandRun:
        traits = self._traits
        limit = round(seconds + traits.connect_seconds)  # pgbench starts its timer before it connects
        try:
            if seconds < 1:  # -T takes only whole seconds.
                run = self._run("-t", max(1, round(seconds * traits.tps / traits.clients)), seconds)
            else:
                run = self._run("-T", limit, limit)
        except NothingDone:
            run = self._run("-T", limit + GRACE_SECONDS, limit + GRACE_SECONDS)
        traits.tps, traits.connect_seconds = run.result.tps, run.result.connect_seconds
        self._roles |= run.roles()
        self.transcript.append(run.result.summary)
        return run

    def _run(self, option: str, limit: int, seconds: float) -> CommandRun:
        logging = self.side.shell.logging_arguments() if self._traits.has_log else []
        return CommandRun(self.side, self._traits.census, [option, limit, *logging]).finish(seconds)

    def _checked_load(self, run: CommandRun, *, timed: bool = False) -> Load:
        run.log = self.side.shell.take_log(self.conditions.throttled) if self._traits.has_log else None
        load = check_delivery(run, self._traits, wall_clock_elapsed if timed else None, skip_first=True)
        if run.log and self.conditions.throttled and (latencies := run.log.warm_latencies()):
            load.latency_ms = statistics.fmean(latencies) / 1000
        return load
