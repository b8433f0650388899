"""What was sent and received under stress, and the rules that delivery must obey.

Times are the client's. They bracket what the server did, so each rule asks only for what is certain.
"""

import bisect
import collections
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pgdrill.benchmark.checks.result import CheckResult
from pgdrill.errors import PgdrillError


class Snapshot(NamedTuple):
    xmax: int
    running: frozenset[int]

    @classmethod
    def parse(cls, text: str) -> "Snapshot":
        _, xmax, running = text.split(":")
        return cls(int(xmax), frozenset(int(xid) for xid in running.split(",") if xid))

    def sees(self, xid: int) -> bool:
        return xid < self.xmax and xid not in self.running


@dataclass(frozen=True)
class Message:
    """A notification whose transaction committed."""

    number: int  # The payload. Within a transaction, numbers increase.
    database: str
    channel: str
    xid: int
    commit_sent: float
    commit_done: float


@dataclass
class Subscription:
    channel: str
    possible_from: float  # the last idle moment before the LISTEN: commits in progress may be delivered too
    certain_from: float  # when the LISTEN was acknowledged
    possible_until: float = math.inf
    stale_from: float = math.inf  # If the server may deliver what was sent before the LISTEN, this is how far back.


@dataclass
class ConnectionLog:
    """What one connection listened to and received."""

    name: str
    database: str
    subscriptions: list[Subscription] = field(default_factory=list)
    received: list[tuple[str, int]] = field(default_factory=list)  # channels and numbers, in order of arrival
    missed: list[Message] = field(default_factory=list)  # messages that were due and did not arrive in time


@dataclass
class History:
    committed: list[Message] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    logs: list[ConnectionLog] = field(default_factory=list)
    commit_records: list[int] | None = None  # xids in WAL order, if delivery must keep that and not visibility order


def check_history(history: History) -> list[CheckResult]:
    deliveries = sum(len(log.received) for log in history.logs)
    messages = {message.number: message for message in history.committed}
    ranks = _commit_ranks(history)
    order = "out of order" if history.commit_records is None else "out of commit-record order"
    faults: dict[str, list[str]] = {"lost": [], "duplicated": [], "unwanted": [], order: []}
    for log in history.logs:
        faults["lost"] += [f"{log.name} timed out waiting for {lost.number} on {lost.channel}" for lost in log.missed]
        faults["duplicated"] += _duplicated(log)
        faults["unwanted"] += _unwanted(log, messages)
        faults[order] += _out_of_order(log, messages, ranks)
    results = []
    for name, examples in faults.items():
        summary = f"{len(examples):,} in {deliveries:,} deliveries"
        results.append(CheckResult(name, deliveries > 0 and not examples, summary, "\n".join(examples[:3])))
    return results


def _commit_ranks(history: History) -> dict[int, int]:
    xids = {message.xid for message in history.committed}
    if history.commit_records is None:
        # A later snapshot sees all that an earlier one does, so a commit's rank is the first snapshot that sees it.
        snapshots = sorted(set(history.snapshots), key=lambda snapshot: (snapshot.xmax, -len(snapshot.running)))
        return {xid: _first_to_see(snapshots, xid) for xid in xids}
    ranks = {xid: rank for rank, xid in enumerate(history.commit_records)}
    if unrecorded := xids - ranks.keys():
        raise PgdrillError(f"transaction {min(unrecorded)} committed, and has no commit record in WAL")
    return ranks


def _first_to_see(snapshots: list[Snapshot], xid: int) -> int:
    return bisect.bisect_left(snapshots, True, key=lambda snapshot: snapshot.sees(xid))


def _duplicated(log: ConnectionLog) -> Iterator[str]:
    for (channel, number), count in collections.Counter(log.received).items():
        if count > 1:
            yield f"{log.name} got {number} on {channel} {count} times"


def _unwanted(log: ConnectionLog, messages: dict[int, Message]) -> Iterator[str]:
    for channel, number in log.received:
        message = messages.get(number)
        if not message:
            yield f"{log.name} got {number} on {channel}, which was rolled back"
        elif (message.database, message.channel) != (log.database, channel):
            yield f"{log.name} got {number} on {channel}, which was for {message.channel} in {message.database}"
        elif not any(
            subscription.channel == channel
            and min(subscription.possible_from, subscription.stale_from) < message.commit_done
            and message.commit_sent < subscription.possible_until
            for subscription in log.subscriptions
        ):
            yield f"{log.name} got {number} on {channel}, which was sent while it did not listen there"


def _out_of_order(log: ConnectionLog, messages: dict[int, Message], ranks: dict[int, int]) -> Iterator[str]:
    received = [messages[number] for _, number in dict.fromkeys(log.received) if number in messages]
    for first, second in itertools.pairwise(received):
        if ranks[first.xid] > ranks[second.xid]:
            yield f"{log.name} got messages of transaction {first.xid} before {second.xid}, which committed first"
        elif first.xid == second.xid and first.number > second.number:
            yield f"{log.name} got {first.number} before {second.number}, which the transaction sent first"
