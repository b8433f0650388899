"""The interface through which a comparison runs a load in turns. steady.py and restarted.py implement it."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pgdrill.benchmark.loads.pause_check import Distortion
from pgdrill.benchmark.loads.side import Side
from pgdrill.capture.recorder import Receipt
from pgdrill.postgres.servers.target import Roles
from pgdrill.runs.schema import Conditions, Load, TransactionTimes

Context = contextlib.AbstractContextManager[object]
UNTRACED: Context = contextlib.nullcontext()


@dataclass(eq=False)
class Turn:
    """A stretch of load, in Unix time. Its counts are known only once the load has finished."""

    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Turns(Protocol):
    """The load of one side. It uses no CPU between its turns."""

    side: Side
    conditions: Conditions
    busy_cpus: float  # How many CPUs the server kept busy while it warmed up.
    transcript: list[str]  # The command's output, without anything that could quote a query.

    def min_seconds(self) -> float:
        """Return how long the load must run to complete enough transactions for a fair count."""

    def turn_seconds(self, budget: float) -> float:
        """Return the shortest turn that is not mostly starting and stopping, given `budget` seconds for all turns."""

    def turn(self, seconds: float, during: Context = UNTRACED) -> Turn:
        """Run the load for one turn. `during` is entered at the turn's start and left at its end."""

    def server_running(self) -> Context:
        """Return a context in which the server answers between turns too, although it has no load then."""

    def exact_turn(self, seconds: float) -> Turn:
        """Within `server_running`, start and end a turn on an idle server, so no transaction is counted in part."""

    def finish(self, timed: Sequence[Turn] = ()) -> None:
        """End the load and check its delivery. Latency is measured in the `timed` turns only."""

    def pause_distortion(self, timed: Sequence[Turn], steal: float) -> Distortion | None:
        """After `finish`, return any evidence that pauses changed the turns. `steal` is a share of the time."""

    def loads(self, turns: Sequence[Turn]) -> list[Load]:
        """Return the counts and costs of the turns."""

    def full_rate_loads(self, turns: Sequence[Turn]) -> list[Load]:
        """Return the counts and costs of the part of each turn that ran at the full rate."""

    def transaction_times(self, turns: Sequence[Turn]) -> TransactionTimes | None:
        """Return how long the transactions of the turns took, if pgbench logged them."""

    def receipts(self, turn: Turn) -> list[Receipt] | None:
        """Return the receipts of the transactions that began in the turn, or None if the two cannot be matched."""

    def roles(self) -> Roles: ...
