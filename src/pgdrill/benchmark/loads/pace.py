"""Learn about a load from two short trials: how fast it goes, what it sends, and whether it can be paused."""

import contextlib
import re
from dataclasses import dataclass, field

from pgdrill.benchmark.loads.census import Census
from pgdrill.benchmark.loads.command_output import CommandResult
from pgdrill.benchmark.loads.command_run import CommandRun
from pgdrill.benchmark.loads.side import Side
from pgdrill.benchmark.loads.trials import counted_trial
from pgdrill.errors import PgdrillError

_CENSUS_TRANSACTIONS = 200
_CENSUS_SECONDS = 1
_FEWEST_TPS = 20  # with fewer, whole transactions are too coarse a count for short turns
_SHELL_COMMAND = re.compile(r"^\s*[\d.]+\s[\s\d]*\\(shell|setshell)\b", re.M | re.I)


@dataclass
class Pace:
    """What is known of one cell's load. It outlives the servers."""

    tps: float
    clients: int
    connect_seconds: float
    census: Census
    logs: bool
    """Whether pgbench's log of transactions is to be had."""
    throttled: bool
    """Whether it runs at a fixed rate, which a wrapper of pgbench may hide from the command line."""
    unsteady: str = ""
    """Why the load cannot be paused between turns. Empty if it can."""
    said: set[str] = field(default_factory=set)
    """The warnings that the user has had."""


def learn_pace(side: Side) -> Pace:
    first, logs, unsteady = _first_trial(side)
    clients = first.clients
    each = max(3, round(min(_CENSUS_TRANSACTIONS, _CENSUS_SECONDS * first.tps) / clients))
    with side.reporting_server_crash():
        trial = counted_trial(side, each, each * clients / first.tps)
    result = trial.run.result
    if not unsteady and first.throttled:
        unsteady = "pgbench's -R would catch up after each pause"
    elif not unsteady and result.tps < _FEWEST_TPS:
        unsteady = "its transactions are too slow to count in short turns"
    return Pace(result.tps, clients, result.connect_seconds, trial.census, logs, first.throttled, unsteady)


def _first_trial(side: Side) -> tuple[CommandResult, bool, str]:
    """One transaction for each client. Returns its result, whether it logs, and why the load cannot be paused."""
    assert side.call
    unsteady = side.call.unsteady
    if not unsteady and side.listeners.drain_seconds:
        unsteady = "its listeners read by the clock, which runs on during a pause"
    if side.call.can_log:
        with contextlib.suppress(PgdrillError):  # if it is the load that fails, it will again below
            run = CommandRun(side, None, ["-t", 1, "-r", *side.shell.logging_arguments()])
            run.finish(1)
            if found := _SHELL_COMMAND.search(side.shell.command_output()):
                unsteady = (
                    unsteady or f"its script has \\{found[1].lower()}, whose programs may not stop during a pause"
                )
            if len(side.shell.take_log()) == run.result.transactions:
                return run.result, True, unsteady
        side.raise_if_failed()
    run = CommandRun(side, None, ["-t", 1])
    run.finish(1)
    return run.result, False, unsteady or "pgdrill could not get pgbench's log of transactions"
