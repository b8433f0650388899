"""Warn of listeners that received nothing, or that stopped receiving."""

from collections.abc import Iterator, Sequence

import numpy as np

from pgdrill.benchmark.loads.census import Census
from pgdrill.benchmark.loads.command_run import CommandRun
from pgdrill.benchmark.loads.transaction_log import TransactionLog
from pgdrill.runs.schema import Notice

_MAX_MISSING_SHARE = 0.05  # of a listener's expected receipts
_LAST_PART = 0.1  # A stalled listener receives nothing in this final share of the load.


def nothing_received(run: CommandRun, census: Census) -> Iterator[Notice]:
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


def listener_stalled(run: CommandRun, expected: Sequence[int], log: TransactionLog | None) -> Iterator[Notice]:
    """Warn of listeners that miss the last of their `expected` receipts, as opposed to a few here and there."""
    behind = [index for index, due in enumerate(expected) if due - run.counts[index] > _MAX_MISSING_SHARE * due]
    if not behind or len(run.receipts) != sum(run.counts):
        return
    last_receipt = np.full(len(expected), run.started)
    np.maximum.at(last_receipt, run.receipts["listener"], run.receipts["microseconds"] / 1e6)
    # Transactions are the better measure of the last part, since pauses and pgbench's exit take time and send nothing.
    cutoff = run.ended - _LAST_PART * (run.ended - run.started)
    if log:
        cutoff = log.starts[int((1 - _LAST_PART) * len(log))] / 1e6
    if stalled := [index for index in behind if last_receipt[index] < cutoff]:
        first = stalled[0]
        group = run.side.listeners.all[first].call.name
        of_group = f" of the group {group}" if group else ""
        yield Notice(
            "listener-stalled",
            f"{len(stalled):,} of {len(expected):,} listeners stopped making progress. Listener {first}{of_group} "
            f"received {run.counts[first]:,} of {expected[first]:,} notifications, and then no more.",
        )
