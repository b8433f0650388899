"""What was sent and what was heard under stress, and the rules that it must obey.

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

    number: int
    """Its payload. Within a transaction, numbers rise."""
    database: str
    channel: str
    xid: int
    commit_sent: float
    commit_done: float


@dataclass
class Subscription:
    channel: str
    possible_from: float
    """The last quiet moment before the LISTEN. PostgreSQL may deliver what was still under way."""
    certain_from: float
    possible_until: float = math.inf


@dataclass
class Hearing:
    """One connection's share of the history."""

    name: str
    database: str
    subscriptions: list[Subscription] = field(default_factory=list)
    heard: list[tuple[str, int]] = field(default_factory=list)
    """Channels and numbers, as they arrived."""
    missed: list[Message] = field(default_factory=list)
    """What it was owed and waited for in vain."""


@dataclass
class History:
    committed: list[Message] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    hearings: list[Hearing] = field(default_factory=list)
    commit_records: list[int] | None = None
    """Transactions as their commits lie in WAL, if that order is to be judged instead of the snapshots'."""


def judge(history: History) -> list[CheckResult]:
    deliveries = sum(len(hearing.heard) for hearing in history.hearings)
    messages = {message.number: message for message in history.committed}
    ranks = _ranks(history)
    order = "out of order" if history.commit_records is None else "out of commit-record order"
    faults = {
        "lost": [fault for hearing in history.hearings for fault in _lost(hearing)],
        "duplicated": [fault for hearing in history.hearings for fault in _duplicated(hearing)],
        "unwanted": [fault for hearing in history.hearings for fault in _unwanted(hearing, messages)],
        order: [fault for hearing in history.hearings for fault in _out_of_order(hearing, messages, ranks)],
    }
    return [
        CheckResult(
            name,
            bool(deliveries) and not found,
            f"{len(found):,} in {deliveries:,} deliveries",
            "\n".join(found[:3]),
        )
        for name, found in faults.items()
    ]


def _ranks(history: History) -> dict[int, int]:
    xids = {message.xid for message in history.committed}
    if history.commit_records is None:
        # Snapshots only ever come to see more, so the first to see a commit ranks it.
        snapshots = sorted(set(history.snapshots), key=lambda snapshot: (snapshot.xmax, -len(snapshot.running)))
        return {xid: _first_to_see(snapshots, xid) for xid in xids}
    ranks = {xid: rank for rank, xid in enumerate(history.commit_records)}
    if unrecorded := xids - ranks.keys():
        raise PgdrillError(f"transaction {min(unrecorded)} committed, and has no commit record in WAL")
    return ranks


def _first_to_see(snapshots: list[Snapshot], xid: int) -> int:
    return bisect.bisect_left(snapshots, True, key=lambda snapshot: snapshot.sees(xid))


def _lost(hearing: Hearing) -> Iterator[str]:
    for message in hearing.missed:
        yield f"{hearing.name} waited in vain for {message.number} on {message.channel}"


def _duplicated(hearing: Hearing) -> Iterator[str]:
    for (channel, number), times in collections.Counter(hearing.heard).items():
        if times > 1:
            yield f"{hearing.name} got {number} on {channel} {times} times"


def _unwanted(hearing: Hearing, messages: dict[int, Message]) -> Iterator[str]:
    for channel, number in hearing.heard:
        message = messages.get(number)
        if not message:
            yield f"{hearing.name} got {number} on {channel}, which was rolled back"
        elif (message.database, message.channel) != (hearing.database, channel):
            yield f"{hearing.name} got {number} on {channel}, which was for {message.channel} in {message.database}"
        elif not any(
            subscription.channel == channel
            and subscription.possible_from < message.commit_done
            and message.commit_sent < subscription.possible_until
            for subscription in hearing.subscriptions
        ):
            yield f"{hearing.name} got {number} on {channel}, which was sent while it did not listen there"


def _out_of_order(hearing: Hearing, messages: dict[int, Message], ranks: dict[int, int]) -> Iterator[str]:
    heard = [messages[number] for _, number in dict.fromkeys(hearing.heard) if number in messages]
    for first, second in itertools.pairwise(heard):
        if ranks[first.xid] > ranks[second.xid]:
            yield f"{hearing.name} heard from transaction {first.xid} before {second.xid}, which committed first"
        elif first.xid == second.xid and first.number > second.number:
            yield f"{hearing.name} got {first.number} before {second.number}, which the transaction sent first"
