"""Run a load briefly while the server logs what it sends: to take the census, to recheck it, or to look for losses."""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import psycopg

from pgdrill.benchmark.loads import census as trace
from pgdrill.benchmark.loads.census import Census, Commits, take_census
from pgdrill.benchmark.loads.command_output import CommandResult
from pgdrill.benchmark.loads.command_run import CommandRun, drain
from pgdrill.benchmark.loads.side import Side
from pgdrill.benchmark.loads.sql_shape import shape_of
from pgdrill.errors import PgdrillError
from pgdrill.postgres.servers.target import MONITOR_NAME

_LOSS_TOLERANCE = 0.05  # Two counts of losses agree if they are within this share of the expected deliveries.
_RUN_SECONDS = 1
_SAMPLE_SHARE = 0.1  # of a block's transactions
_MIN_SAMPLE_TRANSACTIONS = 200
_REPLAY = "SELECT count(pg_notify(name, number::text)) FROM unnest(%s::text[]) WITH ORDINALITY AS calls(name, number)"


class CensusRun(NamedTuple):
    result: CommandResult
    census: Census
    lost: int  # Deliveries that were certainly due and did not arrive. It is negative if too many arrived.


def run_census(side: Side, rounds: int, seconds: float) -> CensusRun:
    """Run `rounds` transactions on each client, which should take about `seconds`."""
    assert side.call
    log_offset, listeners = side.cluster.log_size(), side.listeners
    received_before = listeners.tally().received
    run = CommandRun(side, None, ["-t", rounds], trace.TRACE_OPTIONS)
    run.finish(seconds)
    log = side.cluster.log_since(log_offset)
    commits, listening = trace.read_commits(log), listeners.count_by_channel()
    expected, received = trace.expected_deliveries(commits, listening), sum(run.counts)
    if received < expected and not trace.may_drop(commits):
        received = _await_receipts(side, received_before, expected)
    lost, dropped = expected - received, False
    if lost > 0 and trace.may_drop(commits):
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
        clients_listen=trace.any_listen(log),
        faulty_builds=frozenset([side.cluster.name] if lost else []),
    )
    return CensusRun(run.result, census, lost)


def recheck_census(run: CommandRun, census: Census) -> tuple[Census, int]:
    """Find out from the server's log why receipts disagree with the census: the load varies, or the build is faulty.

    Return the census to use from here on, and the losses in this extra run.
    """
    transactions = min(3 * run.result.transactions, _RUN_SECONDS * run.result.tps)
    recheck = run_census(run.side, max(3, round(transactions / run.result.clients)), 3 * _RUN_SECONDS)
    if recheck.lost and recheck.census.constant and recheck.census.deliveries == census.deliveries:
        return replace(census, faulty_builds=census.faulty_builds | recheck.census.faulty_builds), 0
    # The longer run is the better sample of the load, unless it saw no notification at all.
    better = recheck.census if recheck.census.notifications else census
    return replace(better, constant=False, by_channel=None, by_group={}), max(0, recheck.lost)


def sample_losses(side: Side, block_transactions: int, tps: float, clients: int) -> int:
    """Return the notifications lost in a short run. Only the log tells what is due if transactions vary."""
    transactions = min(max(_MIN_SAMPLE_TRANSACTIONS, _SAMPLE_SHARE * block_transactions), _RUN_SECONDS * tps)
    with side.reporting_server_crash():
        return max(0, run_census(side, max(1, round(transactions / clients)), 3 * _RUN_SECONDS).lost)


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
