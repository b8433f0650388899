"""Learn what one transaction of a scenario sends, from a short run with the server's trace_notify on.

The server logs each NOTIFY and pg_notify(), in triggers too. That gives what listeners should receive without
asking them, needs no root, and costs the measured turns nothing.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pgdrill.benchmark.loads.client.listeners import Channel
from pgdrill.benchmark.loads.sql_shape import Shape

OPTIONS = "-c trace_notify=on -c log_min_messages=debug1"

_TRACE = re.compile(r"^(\d+) (\S*) (?:DEBUG:  Async_Notify\((.*)\)$|DEBUG:  PreCommit_Notify$|(ERROR):  )", re.M)
_LOGIN = re.compile(r"^(\d+) \S* LOG:  connection authorized: .*? database=(.*?)(?: application_name=.*)?$", re.M)

Commits = list[tuple[Channel, ...]]
"""For each commit of a session that notified, the channels."""


@dataclass(frozen=True)
class Census:
    """Per transaction of the measured command."""

    notifications: float
    deliveries: float
    """To pgdrill's listeners."""
    constant: bool
    """Every transaction so far sent as many as every other, so totals follow from their number."""
    by_channel: Mapping[Channel, int] | None = None
    """Where the channels were the same each time, too."""
    fan_out: float | None = None
    """Listeners for each notification, where that never varied."""
    unheard: Sequence[Channel] = ()
    """Channels that were notified, and have no listener."""
    by_group: Mapping[str, int] = field(default_factory=dict)
    """Deliveries to each group of listeners, where those never varied."""
    shape: Shape = Shape.UNKNOWN
    clients_listen: bool = False
    """Whether the command's own sessions run LISTEN."""
    at_fault: frozenset[str] = frozenset()
    """Builds that delivered wrongly while the server's log counted what was sent."""

    def expected(self, transactions: int) -> int | None:
        return round(self.deliveries * transactions) if self.constant else None

    def trusted(self, build: str) -> bool:
        """Whether a number of receipts other than the expected one is the build's fault, and not the load's."""
        return self.constant and (self.shape is Shape.FIXED or build in self.at_fault)

    @property
    def estimates(self) -> bool:
        """Whether notifications may have been sent that neither the script's text nor the receipts account for."""
        return not self.constant or self.shape is Shape.RANDOM or bool(self.unheard and self.shape is not Shape.FIXED)

    def sent(self, transactions: int, received: int) -> float | None:
        if self.constant or not (received or self.deliveries):
            return self.notifications * transactions
        if self.fan_out:
            return received / self.fan_out
        return self.notifications * transactions if self.notifications else None


def read_commits(log: str) -> list[Commits]:
    """By session. What was rolled back never reaches PreCommit_Notify under its virtual transaction id.

    A commit can still fail after that, as in a serialization failure. The error then has the same id.
    """
    databases = dict(_LOGIN.findall(log))
    pending: defaultdict[tuple[str, str], list[Channel]] = defaultdict(list)
    sessions: defaultdict[str, Commits] = defaultdict(list)
    last_commit: dict[str, str] = {}
    for pid, transaction, name, error in _TRACE.findall(log):
        if name:
            pending[pid, transaction].append(Channel(databases.get(pid, "postgres"), name))
        elif error:
            if last_commit.pop(pid, None) == transaction:
                sessions[pid].pop()
        elif channels := pending.pop((pid, transaction), None):
            sessions[pid].append(tuple(channels))
            last_commit[pid] = transaction
    return [commits for commits in sessions.values() if commits]


def any_listen(log: str) -> bool:
    return bool(re.search(r"^\d+ \S* DEBUG:  Async_Listen\(", log, re.M))


def owed(sessions: Sequence[Commits], listening: Mapping[Channel, int]) -> int:
    """Deliveries, if each call sent a notification."""
    return sum(listening.get(channel, 0) for commits in sessions for channels in commits for channel in channels)


def may_drop(sessions: Sequence[Commits]) -> bool:
    """The log shows calls. The server folds equal ones in a transaction, and drops those of a rolled-back savepoint."""
    return any(len(commit) > 1 for commits in sessions for commit in commits)


def take_census(
    sessions: Sequence[Commits], clients: int, each: int, listening: Mapping[Channel, int], kept: int | None = None
) -> Census:
    """Sum up a run in which each of `clients` ran `each` transactions.

    `kept` is the number of deliveries, where the server had the right to drop some calls and did.
    """
    transactions = clients * each
    sent = Counter(channel for commits in sessions for channels in commits for channel in channels)
    fan_outs = {listening.get(channel, 0) for channel in sent or listening}
    fan_out = fan_outs.pop() if len(fan_outs) == 1 else None
    unheard = [channel for channel in sent if channel not in listening]
    notifications, deliveries = float(sent.total()), owed(sessions, listening)
    counted = [[tuple(listening.get(channel, 0) for channel in commit) for commit in commits] for commits in sessions]
    constant = _repeats(counted, clients, each)
    if kept is not None:
        constant = constant and bool(fan_out) and kept % transactions == 0
        notifications *= kept / deliveries
        return Census(notifications / transactions, kept / transactions, constant, None, fan_out, unheard)

    same_channels = _repeats(sessions, clients, each)
    if not deliveries and any(len(set(commit)) < len(commit) for commits in sessions for commit in commits):
        constant = same_channels = False  # nobody listens, so nothing shows whether those were equal
    by_channel = {channel: count // transactions for channel, count in sent.items()} if same_channels else None
    return Census(notifications / transactions, deliveries / transactions, constant, by_channel, fan_out, unheard)


def _repeats(sessions: Sequence[Sequence[object]], clients: int, each: int) -> bool:
    """Whether every client did the same in every transaction. A client may own several sessions."""
    if len(sessions) == clients * each and len(set(map(tuple, sessions))) == 1:
        return True  # a session for each transaction
    patterns = set()
    for commits in sessions:
        pattern = list(commits[: len(commits) // each])
        if pattern * each != list(commits):
            return False
        patterns.add(tuple(pattern))
    return not sessions or clients == 1 or (len(sessions) == clients and len(patterns) == 1)
