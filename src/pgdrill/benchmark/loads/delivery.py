"""Compare what the listeners received in one run of a command with what the command sent."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
import psycopg
from msgspec.structs import replace

from pgdrill.benchmark.loads.census import Census
from pgdrill.benchmark.loads.client.listeners import Channel
from pgdrill.benchmark.loads.command_run import CommandRun
from pgdrill.benchmark.loads.latency import Elapsed, Times, sending_times, timed_histogram
from pgdrill.benchmark.loads.traits import LoadTraits, recheck_census
from pgdrill.capture.recorder import Receipt
from pgdrill.errors import PgdrillError
from pgdrill.runs.schema import Delivery, GroupDelivery, Load, Notice, Ordering
from pgdrill.system.progress import warn

_MAX_MISSING_SHARE = 0.05  # of a listener's expected receipts
_LAST_PART = 0.1  # A stalled listener receives nothing in this final share of the load.
_COMMIT_TIMES = """
    SELECT id, (extract(epoch FROM pg_xact_commit_timestamp((id %% 4294967296)::text::xid)) * 1000000)::bigint
    FROM unnest(%s::bigint[]) AS id
"""

_Checked = tuple[int, int, int]  # A receipt: its listener, its payload (a transaction id), and Unix microseconds.


def check_delivery(run: CommandRun, traits: LoadTraits, elapsed: Elapsed | None, skip_first: bool = False) -> Load:
    """Return a finished run's load, with its notifications and delivery. To explain a gap, it may run the load again.

    Given `elapsed`, it measures latency too. `skip_first` leaves each client's first, cold transaction out of that.
    """
    side, result, census = run.side, run.result, traits.census
    lost_in_recheck = 0
    assert run.load.delivery
    with side.reporting_server_crash():
        if census.constant and not census.is_certain_for(side.cluster.name) and any(_excess(run, census)):
            census, lost_in_recheck = recheck_census(run, census)
            traits.census = census
        total, by_listener = census.expected(result.transactions), _expected_by_listener(run, census)
        delivery = replace(run.load.delivery, expected=None if total is None else total + result.received)
        if total is None:
            delivery.lost = (sum(by_listener) - sum(run.counts) + lost_in_recheck) or None
        else:
            delivery.lost, delivery.duplicated = _lost_and_duplicated(_excess(run, census))
        latencies = _latencies(run, census, delivery, elapsed, skip_first) if elapsed else None
    groups = dict.fromkeys(listener.call.name for listener in side.listeners.all)
    if any(groups):
        delivery.groups = [_group_delivery(name, run, census, latencies) for name in groups]
    delivery.warnings = [*_nothing_received(run, census), *_listener_stalled(run, by_listener)]
    for notice in delivery.warnings:
        if census.notifications and notice.id not in traits.shown_warnings:
            traits.shown_warnings.add(notice.id)
            warn(f"{side.workload.label} on {side.cluster.name}: {notice.text}")
    sent = census.sent(result.transactions, sum(run.counts))
    load = replace(run.load, notifications=sent, delivery=delivery)
    return replace(load, estimated=census.is_estimate, clients_listen=census.clients_listen)


def receipts_between(run: CommandRun, start: float, end: float, until: float) -> list[Receipt] | None:
    """Return the receipts before `until` of the transactions that began from `start` to `end`, all in seconds."""
    sent = sending_times(run.receipts, run.log) if run.log else None
    if sent is None:
        return None
    in_range = (sent >= start * 1e6) & (sent < end * 1e6) & (run.receipts["microseconds"] < until * 1e6)
    pids = [listener.pid for listener in run.side.listeners.all]
    rows = zip(run.receipts[in_range].tolist(), sent[in_range].tolist(), strict=True)
    return [Receipt(sender, pids[listener], sent_at, arrived) for (arrived, _, listener, sender), sent_at in rows]


def _expected_by_listener(run: CommandRun, census: Census) -> list[int]:
    """Return each listener's expected receipts. If the census cannot tell, that is the most on the same channels."""
    channel_sets = [listener.channels for listener in run.side.listeners.all]
    if census.constant and census.by_channel is not None:
        sent = {channel: count * run.result.transactions for channel, count in census.by_channel.items()}
        return [sum(count for channel, count in sent.items() if channel in channels) for channels in channel_sets]
    most: defaultdict[frozenset[Channel], int] = defaultdict(int)
    for channels, count in zip(channel_sets, run.counts, strict=True):
        most[channels] = max(most[channels], count)
    return [most[channels] for channels in channel_sets]


def _excess(run: CommandRun, census: Census, group: str | None = None) -> list[int]:
    """Return received minus expected for a constant load: for each listener if the census tells, or else in total."""
    members = [group in (None, listener.call.name) for listener in run.side.listeners.all]
    if census.by_channel is not None:
        pairs = zip(run.counts, _expected_by_listener(run, census), strict=True)
        return [received - expected for received, expected in compress(pairs, members)]
    per_transaction = census.deliveries if group is None or all(members) else census.by_group.get(group)
    if per_transaction is None:
        return []
    return [sum(compress(run.counts, members)) - round(per_transaction * run.result.transactions)]


def _lost_and_duplicated(excess: Sequence[int]) -> tuple[int, int]:
    return -sum(number for number in excess if number < 0), sum(number for number in excess if number > 0)


def _latencies(run: CommandRun, census: Census, delivery: Delivery, elapsed: Elapsed, skip_first: bool) -> Times | None:
    """Return each receipt's latency, and sum it up in `delivery`. With --check-order it runs from the commit."""
    receipts = run.receipts
    arrived = receipts["microseconds"].astype(float)
    checks_order = [listener.call.check_order for listener in run.side.listeners.all]
    if any(checks_order):
        is_checked = np.array(checks_order)[receipts["listener"]]
        checked = receipts[is_checked][["listener", "payload", "microseconds"]].tolist()
        expected = None
        if census.constant and census.by_channel is not None:
            expected = sum(compress(_expected_by_listener(run, census), checks_order)) or None
        committed = _commit_times(run, list({xid for _, xid, _ in checked}))
        delivery.ordering = check_order(checked, committed, expected, elapsed)
        times = np.array([committed.get(xid, np.nan) for xid in receipts["payload"].tolist()], float)
        return elapsed(np.where(is_checked, times, np.nan), arrived)
    complete = delivery.expected == delivery.received == len(receipts) and not delivery.lost
    sent = sending_times(receipts, run.log, skip_first=skip_first) if run.log and complete else None
    if sent is None:
        return None
    latencies = elapsed(sent, arrived)
    delivery.latency = timed_histogram(latencies)
    return latencies


def _commit_times(run: CommandRun, ids: list[int]) -> dict[int, int]:
    rule = "with --check-order, every payload must be txid_current()"
    try:
        with run.side.cluster.target.connect() as connection:
            times = dict(connection.execute(_COMMIT_TIMES, [ids]).fetchall())
    except psycopg.Error as error:
        raise PgdrillError(f"cannot read commit timestamps; {rule}:\n  {error}") from error
    if None in times.values():
        raise PgdrillError(f"a payload is not the id of a committed transaction: {rule}")
    return times


def check_order(receipts: list[_Checked], commits: Mapping[int, int], due: int | None, elapsed: Elapsed) -> Ordering:
    """A receipt is out of order when its listener already had one from a transaction that committed later."""
    spans: dict[tuple[int, int], tuple[int, int]] = {}  # The commit and first arrival, by listener and transaction.
    newest: defaultdict[int, int] = defaultdict(int)
    out_of_order = 0
    for listener, xid, arrived in receipts:
        if (listener, xid) not in spans:
            spans[listener, xid] = commits[xid], arrived
            if commits[xid] < newest[listener]:
                out_of_order += 1
            newest[listener] = max(newest[listener], commits[xid])
    return Ordering(
        receipts=len(receipts),
        lost=None if due is None else max(0, due - len(spans)),
        duplicated=len(receipts) - len(spans),
        out_of_order=out_of_order,
        latency=timed_histogram(elapsed(*np.array(list(spans.values()), float).reshape(-1, 2).T)),
    )


def _group_delivery(name: str, run: CommandRun, census: Census, latencies: Times | None) -> GroupDelivery:
    members = np.array([listener.call.name == name for listener in run.side.listeners.all])
    received = sum(compress(run.counts, members))
    excess = _excess(run, census, name) if census.constant else []
    lost, duplicated = _lost_and_duplicated(excess) if excess else (None, None)
    return GroupDelivery(
        name=name,
        listeners=int(members.sum()),
        expected=received - sum(excess) if excess else None,
        received=received,
        lost=lost,
        duplicated=duplicated,
        latency=None if latencies is None else timed_histogram(latencies[members[run.receipts["listener"]]]),
    )


def _nothing_received(run: CommandRun, census: Census) -> Iterator[Notice]:
    active = [listener for listener in run.side.listeners.all if not listener.call.idle]
    if not active or any(run.counts) or run.result.received or (census.deliveries and not census.constant):
        return
    cause = "The load sent no notification."
    if census.deliveries:
        cause = "The server should have delivered to them."
    elif channels := census.unheard_channels:
        listened = min(active[0].channels)
        notified = next((channel for channel in channels if channel.name == listened.name), channels[0])
        cause = (
            f'The load notifies "{notified.name}" in the database {notified.database}, '
            f'and they listen to "{listened.name}" in {listened.database}.'
        )
    yield Notice("nothing-received", f"No listener received anything. {cause} If that is meant, give them --idle.")


def _listener_stalled(run: CommandRun, expected: Sequence[int]) -> Iterator[Notice]:
    """Warn of listeners that miss the last of their `expected` receipts, as opposed to a few here and there."""
    behind = [index for index, due in enumerate(expected) if due - run.counts[index] > _MAX_MISSING_SHARE * due]
    if not behind or len(run.receipts) != sum(run.counts):
        return
    last_receipt = np.full(len(expected), run.started)
    np.maximum.at(last_receipt, run.receipts["listener"], run.receipts["microseconds"] / 1e6)
    # Transactions are the better measure of the last part, since pauses and pgbench's exit take time and send nothing.
    cutoff = run.ended - _LAST_PART * (run.ended - run.started)
    if run.log:
        cutoff = run.log.starts[int((1 - _LAST_PART) * len(run.log))] / 1e6
    if stalled := [index for index in behind if last_receipt[index] < cutoff]:
        first = stalled[0]
        group = run.side.listeners.all[first].call.name
        of_group = f" of the group {group}" if group else ""
        yield Notice(
            "listener-stalled",
            f"{len(stalled):,} of {len(expected):,} listeners stopped making progress. Listener {first}{of_group} "
            f"received {run.counts[first]:,} of {expected[first]:,} notifications, and then no more.",
        )
