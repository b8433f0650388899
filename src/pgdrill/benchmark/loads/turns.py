"""What an experiment asks of a scenario's load, however that is run."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pgdrill.benchmark.loads.side import Side
from pgdrill.capture.recorder import Receipt
from pgdrill.postgres.servers.target import Roles
from pgdrill.runs.schema import Conditions, Load

During = contextlib.AbstractContextManager[object]
"""Entered and left at the very edges of a turn."""

UNWATCHED: During = contextlib.nullcontext()


@dataclass(eq=False)
class Turn:
    """A stretch of load. What it held is known once the load has finished."""

    start: float
    end: float
    """Unix times."""

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Turns(Protocol):
    """The load of one side. Between its turns, it uses no CPU."""

    side: Side
    conditions: Conditions
    transcript: list[str]
    """What the command printed, less anything that could quote a query."""

    def least_seconds(self) -> float:
        """The least load that gives a fair count."""

    def turn_seconds(self, budget: float) -> float:
        """The shortest turn that is not mostly edges, if turns have `budget` seconds in all."""

    def turn(self, seconds: float, during: During = UNWATCHED) -> Turn: ...

    def awake(self) -> During:
        """Within this the server answers between turns too, though it has no load then."""

    def exact_turn(self, seconds: float) -> Turn:
        """While awake: a turn from a standstill to a standstill, so that counts come out whole."""

    def finish(self, timed: Sequence[Turn] = ()) -> None:
        """End the load, and account for what it delivered. Latency is taken of the `timed` turns alone."""

    def pause_distortion(self, timed: Sequence[Turn], steal: float) -> str:
        """After `finish`: the evidence that pauses changed these turns, if any. `steal` is a share of the time."""

    def loads(self, turns: Sequence[Turn]) -> list[Load]:
        """What these turns held."""

    def paces(self, turns: Sequence[Turn]) -> list[Load]:
        """The same for the part of each turn that ran at full pace, without edges."""

    def receipts(self, turn: Turn) -> list[Receipt] | None:
        """Of the transactions that began in it. None if they cannot be matched."""

    def roles(self) -> Roles: ...
