"""Find the transaction that sent each receipt, with no help from its payload.

A notification names the backend that sent it, and one backend's arrive in the order of its transactions. pgbench's log
has each client's transactions. So it is enough to know which client had which backend.
"""

import math
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from pgdrill.benchmark.loads.client.listeners import Receipts
from pgdrill.benchmark.loads.transaction_log import TransactionLog
from pgdrill.runs.loads import histogram
from pgdrill.runs.schema import Histogram

Times = npt.NDArray[np.float64]  # Microseconds, with NaN for what is not to be timed.
Elapsed = Callable[[Times, Times], Times]  # Computes latencies from the times of sending and of arrival.
_Indices = npt.NDArray[np.intp]

_MAX_COMPARED_TRANSACTIONS = 128  # of each client, to tell it from the others
_MAX_ASSIGNMENT_SIZE = 1000  # More senders than this, of one transaction each, are matched by order alone.
_MAX_DOUBTFUL_SHARE = 0.005  # of the receipts
_CLOCK_SLACK = 20  # microseconds between pgbench's clock and the listeners'


def wall_clock_elapsed(sent: Times, arrived: Times) -> Times:
    return arrived - sent


def timed_histogram(times: Times) -> Histogram:
    return histogram(times[~np.isnan(times)])


def sending_times(receipts: Receipts, log: TransactionLog, *, skip_first: bool = False) -> Times | None:
    """Return when each receipt's transaction began. None unless all transactions gave equally many receipts."""
    if not len(log) or not len(receipts) or len(receipts) % len(log):
        return None
    per_transaction, arrived = len(receipts) // len(log), receipts["microseconds"]
    senders = _indices_by_key(receipts["sender"])
    if any(len(indices) % per_transaction for indices in senders):
        return None
    clients = [np.array(transactions, float)[:, 1:] for transactions in log.by_client.values()]
    if len(senders) == len(log) > len(clients):  # With pgbench's -C, each transaction has its own backend.
        clients, skip_first = list(np.concatenate(clients)[:, None]), False
    numbering = [_transaction_numbers(receipts["listener"][indices], per_transaction) for indices in senders]
    first_arrivals = [
        arrived[indices][np.unique(numbers, return_index=True)[1]]
        for indices, (numbers, _) in zip(senders, numbering, strict=True)
    ]
    if not (matches := _match_clients(first_arrivals, clients)):
        return None

    sent, overlaps = np.empty(len(receipts)), 0
    for indices, (numbers, certain), client in zip(senders, numbering, matches, strict=True):
        starts = clients[client][:, 0]
        sent[indices] = np.where(skip_first & (numbers == 0), np.nan, starts[numbers])
        if not certain:
            overlaps += int(np.sum(arrived[indices] > np.append(starts[1:], np.inf)[numbers]))
    impossible = np.count_nonzero(arrived < sent - _CLOCK_SLACK)
    return sent if overlaps + impossible <= _MAX_DOUBTFUL_SHARE * len(receipts) else None


def _indices_by_key(keys: npt.NDArray[np.int32]) -> list[_Indices]:
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _transaction_numbers(listeners: npt.NDArray[np.int32], per_transaction: int) -> tuple[_Indices, bool]:
    """Return which of one sender's transactions each of its receipts came from, and whether that is certain.

    It is certain if each listener received from every transaction. Otherwise the order of arrival decides, which is
    right as long as each transaction was delivered before the next began.
    """
    transactions = len(listeners) // per_transaction
    order, counts = np.argsort(listeners, kind="stable"), np.bincount(listeners)
    if np.any(counts % transactions):
        return np.arange(len(listeners)) // per_transaction, False
    numbers = np.empty(len(listeners), np.intp)
    index_in_listener = np.arange(len(listeners)) - np.repeat(np.cumsum(counts) - counts, counts)
    numbers[order] = index_in_listener // np.repeat(counts // transactions, counts)
    return numbers, True


def _match_clients(senders: list[Times], clients: list[Times]) -> list[int] | None:
    """Return each sender's client. `senders` has times of receipt, and `clients` each transaction's start and end.

    The right client has as many transactions, none of which began after its receipt, and they ran in the order of the
    sender's receipts. Clients that this cannot tell apart ran in step throughout, so the choice matters little.
    """
    sender_sizes, client_sizes = list(map(len, senders)), list(map(len, clients))
    if sorted(sender_sizes) != sorted(client_sizes):
        return None
    start_ranks = _ranks([np.where(np.isnan(client[:, 0]), client[:, 1], client[:, 0]) for client in clients])
    end_ranks = _ranks([client[:, 1] for client in clients])
    client_ranks = [(start + end) / 2 for start, end in zip(start_ranks, end_ranks, strict=True)]
    sender_ranks, matches = _ranks(senders), np.empty(len(senders), np.intp)
    for size in set(sender_sizes):
        rows, columns = np.flatnonzero(np.equal(sender_sizes, size)), np.flatnonzero(np.equal(client_sizes, size))
        step = math.ceil(size / _MAX_COMPARED_TRANSACTIONS)
        row_ranks = np.array([sender_ranks[row][::step] for row in rows])
        column_ranks = np.array([client_ranks[column][::step] for column in columns])
        if len(rows) == 1 or (size == 1 and len(rows) > _MAX_ASSIGNMENT_SIZE):
            matches[rows[np.argsort(row_ranks[:, 0])]] = columns[np.argsort(column_ranks[:, 0])]
            continue
        from scipy.optimize import linear_sum_assignment  # It is slow to import, and one client does not need it.

        began = np.array([clients[column][::step, 0] for column in columns])
        distance = np.array([((column_ranks - ranks) ** 2).sum(axis=1) for ranks in row_ranks])
        too_early = np.array([(senders[row][::step] < began - _CLOCK_SLACK).sum(axis=1) for row in rows])
        matches[rows] = columns[linear_sum_assignment(too_early + distance / (distance.max() * len(rows) + 1))[1]]
    return [int(client) for client in matches]


def _ranks(series: list[Times]) -> list[Times]:
    """Replace each time by its rank among all series. Unlike times, ranks stay the same however far a listener lags."""
    ranks = np.argsort(np.argsort(np.concatenate(series), kind="stable")).astype(float)
    return np.split(ranks, np.cumsum([len(times) for times in series])[:-1])
