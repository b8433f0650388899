"""Find the transaction that sent each receipt, with no help from its payload.

A notification names the backend that sent it, and one backend's arrive in the order of its transactions. pgbench's log
has each client's transactions. So it is enough to know which client had which backend.
"""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from pgdrill.benchmark.loads.client.listeners import Receipts
from pgdrill.benchmark.loads.transaction_log import TransactionLog
from pgdrill.runs.loads import histogram
from pgdrill.runs.schema import Histogram

Times = npt.NDArray[np.float64]
"""Microseconds, with NaN for what is not to be timed."""

Elapsed = Callable[[Times, Times], Times]
"""From each sending to its receipt."""

_Places = npt.NDArray[np.intp]

_COMPARED = 128  # transactions of a client, to tell it from the others
_MOST_TIED = 1000
_MOST_OVERLAPS = 0.005
_CLOCK_SLACK = 20  # microseconds between pgbench's clock and the listeners'


def by_the_clock(sent: Times, arrived: Times) -> Times:
    return arrived - sent


def timed_histogram(times: Times) -> Histogram:
    return histogram(times[~np.isnan(times)])


def sending_times(receipts: Receipts, log: TransactionLog, *, skip_first: bool = False) -> Times | None:
    """When each receipt's transaction began. None unless every transaction gave as many receipts as every other."""
    if not len(log) or not len(receipts) or len(receipts) % len(log):
        return None
    each, arrived = len(receipts) // len(log), receipts["microseconds"]
    senders = _split(receipts["sender"])
    if any(len(places) % each for places in senders):
        return None
    numbers, in_step = zip(*(_numbers(receipts["listener"][places], each) for places in senders), strict=True)
    clients = [np.array(its, float)[:, 1:] for its in log.by_client.values()]
    if len(senders) == len(log) > len(clients):  # with pgbench's -C, each transaction has a backend of its own
        clients, skip_first = list(np.concatenate(clients)[:, None]), False
    firsts = [
        arrived[places][np.unique(its, return_index=True)[1]] for places, its in zip(senders, numbers, strict=True)
    ]
    if not (owners := _owners(firsts, clients)):
        return None

    sent, overlaps = np.empty(len(receipts)), 0
    for places, its, known, owner in zip(senders, numbers, in_step, owners, strict=True):
        starts = clients[owner][:, 0]
        sent[places] = np.where(skip_first & (its == 0), np.nan, starts[its])
        overlaps += 0 if known else int(np.sum(arrived[places] > np.append(starts[1:], np.inf)[its]))
    impossible = np.count_nonzero(arrived < sent - _CLOCK_SLACK)
    return sent if overlaps + impossible <= _MOST_OVERLAPS * len(receipts) else None


def _split(keys: npt.NDArray[np.int32]) -> list[_Places]:
    """The places of each distinct key, in order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _numbers(listeners: npt.NDArray[np.int32], each: int) -> tuple[_Places, bool]:
    """Which of one sender's transactions each of its receipts came from, and whether counting alone proves that.

    It does if each listener heard of every transaction. If they went to different listeners, the order of arrival
    tells, as long as each was delivered before the next began.
    """
    transactions = len(listeners) // each
    order, counts = np.argsort(listeners, kind="stable"), np.bincount(listeners)
    if np.any(counts % transactions):
        return np.arange(len(listeners)) // each, False
    numbers = np.empty(len(listeners), np.intp)
    within = np.arange(len(listeners)) - np.repeat(np.cumsum(counts) - counts, counts)
    numbers[order] = within // np.repeat(counts // transactions, counts)
    return numbers, True


def _owners(senders: list[Times], clients: list[Times]) -> list[int] | None:
    """For each sender, its client. `senders` has times of receipt, and `clients` each transaction's start and end.

    It has as many transactions, none of which began after its receipt, and they ran in the order in which the sender's
    came. Clients that this cannot tell apart ran in step throughout, so it matters little which is taken.
    """
    if sorted(map(len, senders)) != sorted(map(len, clients)):
        return None
    starts = [np.where(np.isnan(client[:, 0]), client[:, 1], client[:, 0]) for client in clients]
    ranks = [
        (one + two) / 2 for one, two in zip(_ranks(starts), _ranks([client[:, 1] for client in clients]), strict=True)
    ]
    sender_ranks, owners = _ranks(senders), np.empty(len(senders), np.intp)
    for count in set(map(len, senders)):
        rows, columns = (np.flatnonzero([len(one) == count for one in side]) for side in (senders, clients))
        some = slice(None, None, -(-count // _COMPARED))
        ours, arrived = (np.array([side[row][some] for row in rows]) for side in (sender_ranks, senders))
        theirs = np.array([ranks[column][some] for column in columns])
        if len(rows) == 1 or (count == 1 and len(rows) > _MOST_TIED):
            owners[rows[np.argsort(ours[:, 0])]] = columns[np.argsort(theirs[:, 0])]
            continue
        from scipy.optimize import linear_sum_assignment  # slow to import, and one client does not need it

        began = np.array([clients[column][some, 0] for column in columns])
        apart = np.array([((theirs - row) ** 2).sum(axis=1) for row in ours])
        early = np.array([(row < began - _CLOCK_SLACK).sum(axis=1) for row in arrived])
        owners[rows] = columns[linear_sum_assignment(early + apart / (apart.max() * len(rows) + 1))[1]]
    return [int(owner) for owner in owners]


def _ranks(series: list[Times]) -> list[Times]:
    """Ranks among all of them. Unlike times, these are the same however far a listener lags."""
    ranks = np.argsort(np.argsort(np.concatenate(series), kind="stable")).astype(float)
    return np.split(ranks, np.cumsum([len(one) for one in series])[:-1])
