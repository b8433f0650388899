"""Short runs in which the server's log counts what is sent: the census, an inquiry into a gap, and an audit."""

import dataclasses
from dataclasses import dataclass

import psycopg

from pgdrill.benchmark.loads import census as counting
from pgdrill.benchmark.loads.census import Census, Commits
from pgdrill.benchmark.loads.command_run import CommandRun, drain
from pgdrill.benchmark.loads.side import Side
from pgdrill.benchmark.loads.sql_shape import shape_of
from pgdrill.errors import PgdrillError
from pgdrill.postgres.servers.target import MONITOR_NAME

_ALIKE = 0.05  # two shares of loss
_INQUIRY_SECONDS = 1
_AUDITED_SHARE, _FEWEST_AUDITED = 0.1, 200  # transactions
_REPLAY = "SELECT count(pg_notify(name, number::text)) FROM unnest(%s::text[]) WITH ORDINALITY AS calls(name, number)"


@dataclass(frozen=True)
class Trial:
    run: CommandRun
    census: Census
    lost: int
    """Of what the server certainly should have delivered. It is negative if too many came."""


def counted_trial(side: Side, each: int, seconds: float) -> Trial:
    """Each client runs `each` transactions, in about `seconds`."""
    assert side.call
    offset, listeners = side.cluster.log_size(), side.listeners
    before = listeners.tally().received
    run = CommandRun(side, None, ["-t", each], counting.OPTIONS)
    run.finish(seconds)
    log = side.cluster.log_since(offset)
    commits, audience = counting.read_commits(log), listeners.audience()
    due, received = counting.owed(commits, audience), sum(run.counts)
    if received < due and not counting.may_drop(commits):
        received = _await_receipts(side, before, due)
    lost, dropped = due - received, False
    if lost > 0 and counting.may_drop(commits):
        lost = due - _replay(side, commits, due)
        dropped = lost <= 0 or abs(due - received - lost) > _ALIKE * due

    clients = run.result.clients
    census = counting.take_census(commits, clients, each, audience, received if dropped else None)
    groups = {one.call.name for one in listeners.all if not dropped}
    parts = {name: counting.take_census(commits, clients, each, listeners.audience(name)) for name in groups}
    census = dataclasses.replace(
        census,
        constant=census.constant and not (dropped and lost),  # with both, neither can be counted
        by_group={name: round(part.deliveries) for name, part in parts.items() if part.constant},
        shape=shape_of(side.scripts, side.call.builtins),
        clients_listen=counting.any_listen(log),
        at_fault=frozenset([side.cluster.name] if lost else []),
    )
    return Trial(run, census, lost)


def inquire(run: CommandRun, census: Census) -> tuple[Census, int]:
    """Receipts belied the census: either the load varies, or the build is at fault. Only the log can convict it.

    Returns the census to go by from now on, and the losses that the inquiry itself saw.
    """
    side, result = run.side, run.result
    transactions = min(3 * result.transactions, _INQUIRY_SECONDS * result.tps)
    trial = counted_trial(side, max(3, round(transactions / result.clients)), 3 * _INQUIRY_SECONDS)
    alike = trial.census.constant and trial.census.deliveries == census.deliveries
    if trial.lost and alike:
        return dataclasses.replace(census, at_fault=census.at_fault | trial.census.at_fault), 0
    # The longer trial knows the mix better, unless it saw no notification at all.
    better = trial.census if trial.census.notifications else census
    return dataclasses.replace(better, constant=False, by_channel=None, by_group={}), max(0, trial.lost)


def audit(side: Side, transactions: int, tps: float, clients: int) -> int:
    """Returns how many notifications a build loses in a sample of a load whose transactions vary in what they send.

    Nothing else tells what such a load owes its listeners. `transactions` is how many it has just run in a block.
    """
    sampled = min(max(_FEWEST_AUDITED, _AUDITED_SHARE * transactions), _INQUIRY_SECONDS * tps)
    with side.reporting_server_crash():
        return max(0, counted_trial(side, max(1, round(sampled / clients)), 3 * _INQUIRY_SECONDS).lost)


def _replay(side: Side, sessions: list[Commits], due: int) -> int:
    """Send the same calls with payloads that all differ, so that none may be dropped. Returns the receipts."""
    before = side.listeners.tally().received
    commits = [commit for its in sessions for commit in its]
    try:
        for database in {commit[0].database for commit in commits}:
            options = {"dbname": database, "application_name": MONITOR_NAME}
            with psycopg.connect(side.cluster.conninfo, autocommit=True, **options) as session:  # type: ignore[arg-type]
                for commit in (commit for commit in commits if commit[0].database == database):
                    session.execute(_REPLAY, [[channel.name for channel in commit]])
    except (psycopg.Error, UnicodeError) as error:
        raise PgdrillError(f"cannot repeat the scenario's notifications, to count them: {error}") from error
    return _await_receipts(side, before, due)


def _await_receipts(side: Side, before: int, due: int) -> int:
    """Wait for `due` receipts, and return how many came. `before` is the listeners' total from before any was sent."""
    drain(side, before, before + due, certain=True)
    side.listeners.take_receipts()
    return side.listeners.tally().received - before
