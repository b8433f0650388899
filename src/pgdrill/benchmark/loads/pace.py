"""Learn a load's traits from two short runs: how fast it goes, what it sends, and whether it can be paused."""

import contextlib
import re
from dataclasses import dataclass, field

from pgdrill.benchmark.loads.census import Census
from pgdrill.benchmark.loads.census_runs import run_census
from pgdrill.benchmark.loads.command_output import CommandResult
from pgdrill.benchmark.loads.command_run import CommandRun
from pgdrill.benchmark.loads.side import Side
from pgdrill.errors import PgdrillError

_CENSUS_TRANSACTIONS = 200
_CENSUS_SECONDS = 1
_MIN_STEADY_TPS = 20  # Below this rate, a count of transactions is too coarse for short turns.
_SHELL_COMMAND = re.compile(r"^\s*[\d.]+\s[\s\d]*\\(shell|setshell)\b", re.M | re.I)


@dataclass
class Pace:
    """What is known of one cell's load. It outlives the servers."""

    tps: float
    clients: int
    connect_seconds: float
    census: Census
    has_log: bool  # Whether pgdrill can read pgbench's log of transactions.
    throttled: bool  # Whether it runs at a fixed rate, which a wrapper of pgbench may hide from the command line.
    unsteady: str = ""  # Why the load cannot be paused between turns. Empty if it can.
    shown_warnings: set[str] = field(default_factory=set)


def learn_pace(side: Side) -> Pace:
    first, has_log, reason = _first_run(side)
    clients = first.clients
    rounds = max(3, round(min(_CENSUS_TRANSACTIONS, _CENSUS_SECONDS * first.tps) / clients))
    with side.reporting_server_crash():
        result, census, _ = run_census(side, rounds, rounds * clients / first.tps)
    if not reason and first.throttled:
        reason = "pgbench's -R would catch up after each pause"
    elif not reason and result.tps < _MIN_STEADY_TPS:
        reason = "its transactions are too slow to count in short turns"
    return Pace(result.tps, clients, result.connect_seconds, census, has_log, first.throttled, reason)


def _first_run(side: Side) -> tuple[CommandResult, bool, str]:
    """Run one transaction a client. Return the result, whether pgbench logged it, and any reason not to pause."""
    assert side.call
    reason = side.call.unsteady
    if not reason and side.listeners.drain_seconds:
        reason = "its listeners read by the clock, which runs on during a pause"
    if side.call.can_log:
        with contextlib.suppress(PgdrillError):  # If the load fails, and not the logging, it fails again below.
            run = CommandRun(side, None, ["-t", 1, "-r", *side.shell.logging_arguments()])
            run.finish(1)
            shell_command = _SHELL_COMMAND.search(side.shell.command_output())
            if shell_command and not reason:
                reason = f"its script has \\{shell_command[1].lower()}, whose programs may not stop during a pause"
            if len(side.shell.take_log()) == run.result.transactions:
                return run.result, True, reason
        side.raise_if_failed()
    run = CommandRun(side, None, ["-t", 1])
    run.finish(1)
    return run.result, False, reason or "pgdrill could not get pgbench's log of transactions"
