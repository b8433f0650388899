"""Hold what listeners received of one run of a command against what it sent."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from pgdrill.benchmark.loads.census import Census
from pgdrill.benchmark.loads.client.listeners import Channel
from pgdrill.benchmark.loads.command_run import CommandRun
from pgdrill.benchmark.loads.latency import Elapsed, Times, sending_times, timed_histogram
from pgdrill.benchmark.loads.ordering import check_order, commit_times
from pgdrill.benchmark.loads.pace import Pace
from pgdrill.benchmark.loads.side import Side
from pgdrill.benchmark.loads.transaction_log import TransactionLog
from pgdrill.benchmark.loads.trials import audit, inquire
from pgdrill.capture.recorder import Receipt
from pgdrill.runs.schema import Delivery, GroupDelivery, Load, Notice
from pgdrill.system.progress import warn

_STALLED_SHARE = 0.05  # of what it is owed
_LAST_PART = 0.1  # of the load, in which a stalled listener receives nothing


def settle(
    run: CommandRun, pace: Pace, log: TransactionLog | None, elapsed: Elapsed | None, cold: bool = False
) -> Load:
    """The finished run's load, with its notifications and delivery. It may run the command again, to explain a gap.

    With `elapsed`, receipts are timed too: if backends were `cold`, not those of each client's first transaction.
    """
    side, result, census = run.side, run.result, pace.census
    listeners, lost_in_inquiry = side.listeners.all, 0
    assert run.load.delivery
    with side.reporting_server_crash():
        if census.constant and not census.trusted(side.cluster.name) and any(_excess(run, census)):
            census, lost_in_inquiry = inquire(run, census)
            pace.census = census
        due, owed = census.expected(result.transactions), _owed(run, census)
        delivery = replace(run.load.delivery, expected=None if due is None else due + result.received)
        if due is None:
            delivery.lost = sum(owed) - sum(run.counts) + lost_in_inquiry or None
        else:
            delivery.lost, delivery.duplicated = _faults(_excess(run, census))
        latencies = _time(run, census, delivery, log, elapsed, cold) if elapsed else None
    if any(one.call.name for one in listeners):
        names = dict.fromkeys(one.call.name for one in listeners)
        delivery.groups = [_group(name, run, census, latencies) for name in names]
    delivery.warnings = [*_unheard(run, census), *_stalled(run, owed, log)]
    for notice in delivery.warnings:
        if census.notifications and notice.id not in pace.said:
            pace.said.add(notice.id)
            warn(f"{side.workload.label} on {side.cluster.name}: {notice.text}")
    sent = census.sent(result.transactions, sum(run.counts))
    return replace(
        run.load,
        notifications=sent,
        estimated=census.estimates,
        clients_listen=census.clients_listen,
        delivery=delivery,
    )


def audit_losses(side: Side, pace: Pace, loads: Sequence[Load]) -> None:
    """For a side's timed loads in one block. If they vary in what they send, adds the losses that an audit finds."""
    deliveries = [load.delivery for load in loads if load.delivery]
    if pace.census.constant or not (deliveries and side.listeners.all):
        return
    transactions = sum(delivery.transactions or 0 for delivery in deliveries)
    if lost := audit(side, transactions, pace.tps, pace.clients):
        deliveries[-1].lost = (deliveries[-1].lost or 0) + lost
        for load in loads:
            load.notifications = None  # They were counted from the receipts.


def receipts_between(
    run: CommandRun, log: TransactionLog | None, start: float, end: float, until: float
) -> list[Receipt] | None:
    """Those whose transactions began from `start` to `end`, and that came before `until`. Times are in seconds."""
    if not log or (sent := sending_times(run.receipts, log)) is None:
        return None
    chosen = (sent >= start * 1e6) & (sent < end * 1e6) & (run.receipts["microseconds"] < until * 1e6)
    pids = [listener.pid for listener in run.side.listeners.all]
    rows = zip(run.receipts[chosen].tolist(), sent[chosen].tolist(), strict=True)
    return [Receipt(sender, pids[listener], at, arrived) for (arrived, _, listener, sender), at in rows]


def _owed(run: CommandRun, census: Census) -> list[int]:
    """To each listener. Where that is unknown, as much as any other on the same channels received."""
    listeners = run.side.listeners.all
    if census.constant and census.by_channel is not None:
        sent = census.by_channel.items()
        return [run.result.transactions * sum(n for key, n in sent if key in one.channels) for one in listeners]
    most: defaultdict[frozenset[Channel], int] = defaultdict(int)
    for one, count in zip(listeners, run.counts, strict=True):
        most[one.channels] = max(most[one.channels], count)
    return [most[one.channels] for one in listeners]


def _excess(run: CommandRun, census: Census, group: str | None = None) -> list[int]:
    """Receipts beyond what a constant load owes: for each listener if that is known, or else for all together."""
    chosen = [group in (None, one.call.name) for one in run.side.listeners.all]
    if census.by_channel is not None:
        return [got - owed for got, owed, its in zip(run.counts, _owed(run, census), chosen, strict=True) if its]
    each = census.deliveries if group is None or all(chosen) else census.by_group.get(group)
    received = sum(count for count, its in zip(run.counts, chosen, strict=True) if its)
    return [] if each is None else [received - round(each * run.result.transactions)]


def _faults(excess: Sequence[int]) -> tuple[int, int]:
    return -sum(number for number in excess if number < 0), sum(number for number in excess if number > 0)


def _time(
    run: CommandRun, census: Census, delivery: Delivery, log: TransactionLog | None, elapsed: Elapsed, cold: bool
) -> Times | None:
    """Each receipt's latency, which goes into `delivery` too. It is from the commit where payloads tell that."""
    listeners, receipts = run.side.listeners.all, run.receipts
    arrived = receipts["microseconds"].astype(float)
    if any(checked := [one.call.check_order for one in listeners]):
        marked = np.array(checked)[receipts["listener"]]
        found = receipts[marked][["listener", "payload", "microseconds"]].tolist()
        known = census.constant and census.by_channel is not None
        owed = sum(count for count, its in zip(_owed(run, census), checked, strict=True) if its and known)
        committed = commit_times(run.side.cluster.target, found)
        delivery.ordering = check_order(found, committed, owed or None, elapsed)
        times = np.array([committed.get(xid, np.nan) for xid in receipts["payload"].tolist()], float)
        return elapsed(np.where(marked, times, np.nan), arrived)
    whole = delivery.expected == delivery.received == len(receipts) and not delivery.lost
    if not (log and whole) or (sent := sending_times(receipts, log, skip_first=cold)) is None:
        return None
    latencies = elapsed(sent, arrived)
    delivery.latency = timed_histogram(latencies)
    return latencies


def _group(name: str, run: CommandRun, census: Census, latencies: Times | None) -> GroupDelivery:
    members = np.array([one.call.name == name for one in run.side.listeners.all])
    received = int(np.array(run.counts)[members].sum())
    excess = _excess(run, census, name) if census.constant else []
    lost, duplicated = _faults(excess) if excess else (None, None)
    return GroupDelivery(
        name=name,
        listeners=int(members.sum()),
        expected=received - sum(excess) if excess else None,
        received=received,
        lost=lost,
        duplicated=duplicated,
        latency=None if latencies is None else timed_histogram(latencies[members[run.receipts["listener"]]]),
    )


def _unheard(run: CommandRun, census: Census) -> Iterator[Notice]:
    waiting = [one for one in run.side.listeners.all if not one.call.idle]
    if not waiting or any(run.counts) or run.result.received or (census.deliveries and not census.constant):
        return
    heard = min(waiting[0].channels)
    cause = "The load sent no notification."
    if census.deliveries:
        cause = "The server should have delivered to them."
    elif census.unheard:
        sent = next((one for one in census.unheard if one.name == heard.name), census.unheard[0])
        cause = (
            f'The load notifies "{sent.name}" in the database {sent.database}, '
            f'and they listen to "{heard.name}" in {heard.database}.'
        )
    yield Notice("nothing-received", f"No listener received anything. {cause} If that is meant, give them --idle.")


def _last_part_began(run: CommandRun, log: TransactionLog | None) -> float:
    """A Unix time. It goes by transactions where it can, since pauses and pgbench's exit take time and send nothing."""
    if log:
        return log.starts[int((1 - _LAST_PART) * len(log))] / 1e6
    return run.ended - _LAST_PART * (run.ended - run.started)


def _stalled(run: CommandRun, owed: Sequence[int], log: TransactionLog | None) -> Iterator[Notice]:
    """Listeners that lack the last of what they are owed, where others would lack some here and there."""
    short = [place for place, got in enumerate(run.counts) if owed[place] - got > _STALLED_SHARE * owed[place]]
    if not short or len(run.receipts) != sum(run.counts):
        return
    last = np.full(len(owed), run.started)
    np.maximum.at(last, run.receipts["listener"], run.receipts["microseconds"] / 1e6)
    if stalled := [place for place in short if last[place] < _last_part_began(run, log)]:
        first = stalled[0]
        group = run.side.listeners.all[first].call.name
        yield Notice(
            "listener-stalled",
            f"{len(stalled):,} of {len(owed):,} listeners stopped making progress. Listener {first}"
            f"{f' of the group {group}' * bool(group)} received {run.counts[first]:,} of {owed[first]:,} "
            "notifications, and then no more.",
        )
