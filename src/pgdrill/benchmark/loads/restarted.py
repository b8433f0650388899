"""A load that cannot be paused: its command is run anew for each turn, which is then called a slice."""

import contextlib
import math
import time
from collections.abc import Sequence

from pgdrill.benchmark.loads.accounts import audit_losses, receipts_between, settle
from pgdrill.benchmark.loads.command_output import NothingDone
from pgdrill.benchmark.loads.command_run import PATIENCE_SECONDS, CommandRun
from pgdrill.benchmark.loads.latency import by_the_clock
from pgdrill.benchmark.loads.pace import Pace
from pgdrill.benchmark.loads.side import Side
from pgdrill.benchmark.loads.transaction_log import TransactionLog
from pgdrill.benchmark.loads.turns import UNWATCHED, During, Turn
from pgdrill.capture.recorder import Receipt
from pgdrill.postgres.servers.target import Roles
from pgdrill.runs.schema import Conditions, Load, Role

_WARM_UP_SECONDS = 0.2
_SHORT_SLICE_SECONDS = 0.1
_CROWD = 32  # clients
_CROWDED_SLICE_SECONDS = 2
_FEWEST_IN_SLICE = 5


class RestartedTurns:
    def __init__(self, side: Side, pace: Pace, conditions: Conditions) -> None:
        self.side = side
        self.conditions = conditions
        self.transcript: list[str] = []
        self._pace = pace
        self._loads: dict[Turn, Load] = {}
        self._traced: dict[Turn, tuple[CommandRun, TransactionLog | None]] = {}
        self._roles: dict[int, Role] = {}
        self._settled(self._slice(_WARM_UP_SECONDS), self._log())
        self.transcript.clear()

    def least_seconds(self) -> float:
        """One client can stop after a count of transactions. Several would stop at different times and leave the
        server ever less loaded, so they need pgbench's -T, which takes whole seconds."""
        drain, pace = self.side.listeners.drain_seconds, self._pace
        if pace.clients > 1 or drain or self.conditions.throttled:
            return max(1, round(3 * drain), round(_FEWEST_IN_SLICE * pace.clients / pace.tps))
        return max(_SHORT_SLICE_SECONDS, _FEWEST_IN_SLICE / pace.tps)

    def turn_seconds(self, budget: float) -> float:
        """Many new backends take a while to get going, and to leave."""
        crowded = min(_CROWDED_SLICE_SECONDS, budget) if self._pace.clients >= _CROWD else 0
        return max(self.least_seconds(), crowded)

    def turn(self, seconds: float, during: During = UNWATCHED) -> Turn:
        start = time.time()
        with during:
            run = self._slice(seconds)
        log = self._log()
        load = self._settled(run, log, timed=during is UNWATCHED)
        turn = Turn(start, start + load.seconds)
        self._loads[turn] = load
        if during is not UNWATCHED:
            self._traced[turn] = run, log
        return turn

    def connect_only(self) -> Load:
        """One transaction for each client, which is nearly all connecting and leaving."""
        return self._settled(self._run("-t", 1, 1), self._log())

    def awake(self) -> During:
        return UNWATCHED

    def exact_turn(self, seconds: float) -> Turn:
        return self.turn(seconds, contextlib.nullcontext())

    def finish(self, timed: Sequence[Turn] = ()) -> None:
        """Each slice has ended by itself."""
        audit_losses(self.side, self._pace, self.loads(timed))

    def pause_distortion(self, timed: Sequence[Turn], steal: float) -> str:
        """It is never paused."""
        return ""

    def loads(self, turns: Sequence[Turn]) -> list[Load]:
        return [self._loads[turn] for turn in turns]

    paces = loads

    def receipts(self, turn: Turn) -> list[Receipt] | None:
        return receipts_between(*self._traced[turn], 0, math.inf, math.inf)

    def roles(self) -> Roles:
        return self._roles

    def _slice(self, seconds: float) -> CommandRun:
        pace = self._pace
        limit = round(seconds + pace.connect_seconds)  # pgbench starts its timer before it connects
        try:
            if seconds < 1:
                run = self._run("-t", max(1, round(seconds * pace.tps / pace.clients)), seconds)
            else:
                run = self._run("-T", limit, limit)
        except NothingDone:
            run = self._run("-T", limit + PATIENCE_SECONDS, limit + PATIENCE_SECONDS)
        pace.tps, pace.connect_seconds = run.result.tps, run.result.connect_seconds
        self._roles |= run.roles()
        self.transcript.append(run.result.summary)
        return run

    def _run(self, option: str, limit: int, seconds: float) -> CommandRun:
        logging = self.side.shell.logging_arguments() if self._pace.logs else []
        run = CommandRun(self.side, self._pace.census, [option, limit, *logging])
        run.finish(seconds)
        return run

    def _log(self) -> TransactionLog | None:
        return self.side.shell.take_log(self.conditions.throttled) if self._pace.logs else None

    def _settled(self, run: CommandRun, log: TransactionLog | None, *, timed: bool = False) -> Load:
        load = settle(run, self._pace, log, by_the_clock if timed else None, cold=True)
        if log and self.conditions.throttled:
            load.latency_ms = log.warm_latency_ms() or load.latency_ms
        return load
