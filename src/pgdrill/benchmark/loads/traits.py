"""Learn a load's traits from short runs: how fast it goes, what it sends, and whether it can be paused."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import psycopg

from pgdrill.benchmark.loads import census as trace
from pgdrill.benchmark.loads.census import Census, Commits, take_census
from pgdrill.benchmark.loads.command_output import CommandResult
from pgdrill.benchmark.loads.command_run import CommandRun, drain
from pgdrill.benchmark.loads.side import Side
from pgdrill.benchmark.loads.sql_shape import shape_of
from pgdrill.errors import PgdrillError
from pgdrill.postgres.servers.target import MONITOR_NAME
from pgdrill.runs.schema import Load

_CENSUS_TRANSACTIONS = 200
_CENSUS_SECONDS = 1
_SAMPLE_SHARE = 0.1  # of a block's transactions
_MIN_SAMPLE_TRANSACTIONS = 200
_LOSS_TOLERANCE = 0.05  # Two counts of losses agree if they are within this share of the expected deliveries.
_MIN_STEADY_TPS = 20  # Below this rate, a count of transactions is too coarse for short turns.
_SHELL_COMMAND = re.compile(r"^\s*[\d.]+\s[\s\d]*\\(shell|setshell)\b", re.M | re.I)
_REPLAY = "SELECT count(pg_notify(name, number::text)) FROM unnest(%s::text[]) WITH ORDINALITY AS calls(name, number)"


@dataclass
class LoadTraits:
    """What is known of one cell's load. It outlives the servers."""

    tps: float
    clients: int
    connect_seconds: float
    census: Census
    has_log: bool  # Whether pgdrill can read pgbench's log of transactions.
    throttled: bool  # Whether it runs at a fixed rate, which a wrapper of pgbench may hide from the command line.
    no_pause_reason: str = ""  # Why the load cannot be paused between turns. Empty if it can.
    shown_warnings: set[str] = field(default_factory=set)


def learn_traits(side: Side) -> LoadTraits:
    first, has_log, reason = _first_run(side)
    clients = first.clients
    rounds = max(3, round(min(_CENSUS_TRANSACTIONS, _CENSUS_SECONDS * first.tps) / clients))
    with side.reporting_server_crash():
        result, census, _ = _run_census(side, rounds, rounds * clients / first.tps)
    if not reason and first.throttled:
        reason = "pgbench's -R would catch up after each pause"
    elif not reason and result.tps < _MIN_STEADY_TPS:
        reason = "its transactions are too slow to count in short turns"
    return LoadTraits(result.tps, clients, result.connect_seconds, census, has_log, first.throttled, reason)


def _first_run(side: Side) -> tuple[CommandResult, bool, str]:
    """Run one transaction a client. Return the result, whether pgbench logged it, and any reason not to pause."""
    reason = side.call.no_pause_reason
    if not reason and side.listeners.drain_seconds:
        reason = "its listeners read by the clock, which runs on during a pause"
    if side.call.can_log:
        with contextlib.suppress(PgdrillError):  # If the load fails, and not the logging, it fails again below.
            run = CommandRun(side, None, ["-t", 1, "-r", *side.shell.logging_arguments()]).finish(1)
            shell_command = _SHELL_COMMAND.search(side.shell.command_output())
            if shell_command and not reason:
                reason = f"its script has \\{shell_command[1].lower()}, whose programs may not stop during a pause"
            if len(side.shell.take_log()) == run.result.transactions:
                return run.result, True, reason
        side.raise_if_failed()
    run = CommandRun(side, None, ["-t", 1]).finish(1)
    return run.result, False, reason or "pgdrill could not get pgbench's log of transactions"


def recheck_census(run: CommandRun, census: Census) -> tuple[Census, int]:
    """Find out from the server's log why receipts disagree with the census: the load varies, or the build is faulty.

    Return the census to use from here on, and the losses in this extra run.
    """
    transactions = min(3 * run.result.transactions, _CENSUS_SECONDS * run.result.tps)
    _, recheck, lost = _run_census(run.side, max(3, round(transactions / run.result.clients)), 3 * _CENSUS_SECONDS)
    if lost and recheck.constant and recheck.deliveries == census.deliveries:
        return replace(census, faulty_builds=census.faulty_builds | recheck.faulty_builds), 0
    better = recheck if recheck.notifications else census  # The longer run is the better sample, unless it saw nothing.
    return replace(better, constant=False, by_channel=None, by_group={}), max(0, lost)


def add_sampled_losses(side: Side, traits: LoadTraits, loads: Sequence[Load]) -> None:
    """If transactions vary, only the log tells what is due. Then add a short run's losses to a block's timed loads."""
    deliveries = [load.delivery for load in loads if load.delivery]
    if traits.census.constant or not (deliveries and side.listeners.all):
        return
    share = _SAMPLE_SHARE * sum(delivery.transactions or 0 for delivery in deliveries)
    transactions = min(max(_MIN_SAMPLE_TRANSACTIONS, share), _CENSUS_SECONDS * traits.tps)
    with side.reporting_server_crash():
        _, _, lost = _run_census(side, max(1, round(transactions / traits.clients)), 3 * _CENSUS_SECONDS)
    if lost > 0:
        deliveries[-1].lost = (deliveries[-1].lost or 0) + lost
        for load in loads:
            load.notifications = None  # The number came from the receipts, which are incomplete.


def _run_census(side: Side, rounds: int, seconds: float) -> tuple[CommandResult, Census, int]:
    """Run `rounds` transactions on each client, in about `seconds`, while the server logs what they send.

    The number returned is the deliveries that were certainly due and did not arrive. It is negative if too many did.
    """
    log_offset, listeners = side.cluster.log_size(), side.listeners
    received_before = listeners.tally().received
    run = CommandRun(side, None, ["-t", rounds], trace.TRACE_OPTIONS).finish(seconds)
    log = side.cluster.log_since(log_offset)
    commits, listening = trace.read_commits(log), listeners.count_by_channel()
    expected, received = trace.expected_deliveries(commits, listening), sum(run.counts)
    # The server drops a logged call that is a duplicate, or that is in a rolled-back savepoint.
    may_drop = any(len(commit) > 1 for commit in chain(*commits))
    if received < expected and not may_drop:
        received = _await_receipts(side, received_before, expected)
    if received and not commits:  # The sender is a session that the script has started, such as an outbox's relay.
        return run.result, Census(notifications=0, deliveries=0, constant=False), 0
    lost, dropped = expected - received, False
    if lost > 0 and may_drop:
        lost = expected - _replay(side, commits, expected)
        dropped = lost <= 0 or abs(expected - received - lost) > _LOSS_TOLERANCE * expected

    census = take_census(commits, run.result.clients, rounds, listening, received if dropped else None)
    by_group = {}
    if not dropped:
        for group in {listener.call.name for listener in listeners.all}:
            group_census = take_census(commits, run.result.clients, rounds, listeners.count_by_channel(group))
            if group_census.constant:
                by_group[group] = round(group_census.deliveries)
    census = replace(
        census,
        constant=census.constant and not (dropped and lost),  # Drops and losses together cannot be told apart.
        by_group=by_group,
        shape=shape_of(side.scripts, side.call.builtins),
        clients_listen=bool(trace.LISTEN_TRACE.search(log)),
        faulty_builds=frozenset([side.cluster.name] if lost else []),
    )
    return run.result, census, lost


def _replay(side: Side, sessions: list[Commits], expected: int) -> int:
    """Send the same calls with distinct payloads, so that none may be dropped. Return the number of receipts."""
    received_before = side.listeners.tally().received
    commits = list(chain(*sessions))
    try:
        for database in {commit[0].database for commit in commits}:
            options = {"dbname": database, "application_name": MONITOR_NAME}
            with psycopg.connect(side.cluster.conninfo, autocommit=True, **options) as session:  # type: ignore[arg-type]
                for commit in commits:
                    if commit[0].database == database:
                        session.execute(_REPLAY, [[channel.name for channel in commit]])
    except (psycopg.Error, UnicodeError) as error:
        raise PgdrillError(f"cannot repeat the scenario's notifications, to count them: {error}") from error
    return _await_receipts(side, received_before, expected)


def _await_receipts(side: Side, received_before: int, expected: int) -> int:
    """Wait for `expected` receipts beyond the listeners' earlier total, and return how many arrived."""
    drain(side, received_before, received_before + expected, certain=True)
    side.listeners.take_receipts()
    return side.listeners.tally().received - received_before
