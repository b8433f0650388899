"""Learn what one transaction of a scenario sends, from a short run with the server's trace_notify on.

The server logs each NOTIFY and pg_notify(), in triggers too. That gives what listeners should receive without
asking them, needs no root, and costs the measured turns nothing.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from pgdrill.benchmark.loads.client.listeners import Channel
from pgdrill.benchmark.loads.sql_shape import Shape

TRACE_OPTIONS = "-c trace_notify=on -c log_min_messages=debug1"
LISTEN_TRACE = re.compile(r"^\d+ \S* DEBUG:  Async_Listen\(", re.M)

_TRACE = re.compile(r"^(\d+) (\S*) (?:DEBUG:  Async_Notify\((.*)\)$|DEBUG:  PreCommit_Notify$|(ERROR):  )", re.M)
_LOGIN = re.compile(
    r"^(\d+) \S* LOG:  connection authorized: .*? database=(.*?)(?: (?:application_name=|SSL en).*)?$", re.M
)

Commits = list[tuple[Channel, ...]]  # The channels that one session notified, commit by commit.


@dataclass(frozen=True)
class Census:
    """What the measured command sends. All counts are per transaction."""

    notifications: float
    deliveries: float  # Deliveries to pgdrill's own listeners.
    constant: bool  # Whether all transactions so far sent equally many, so that totals follow from their number.
    by_channel: Mapping[Channel, int] | None = None  # Notifications on each channel, if the channels never varied.
    fan_out: float | None = None  # Listeners for each notification, if their number never varied.
    unheard_channels: Sequence[Channel] = ()  # Channels that were notified and have no listener.
    by_group: Mapping[str, int] = field(default_factory=dict)  # Deliveries to each listener group, where constant.
    shape: Shape = Shape.UNKNOWN
    clients_listen: bool = False  # Whether the command's own sessions run LISTEN.
    faulty_builds: frozenset[str] = frozenset()  # Builds whose deliveries disagreed with their own server log.

    def expected(self, transactions: int) -> int | None:
        return round(self.deliveries * transactions) if self.constant else None

    def is_certain_for(self, build: str) -> bool:
        """Tell whether an unexpected number of receipts must be the build's fault, and not variation in the load."""
        return self.constant and (self.shape is Shape.FIXED or build in self.faulty_builds)

    @property
    def is_estimate(self) -> bool:
        """Whether notifications may have been sent that neither the script's text nor the receipts account for."""
        unaccounted = bool(self.unheard_channels) and self.shape is not Shape.FIXED
        return not self.constant or self.shape is Shape.RANDOM or unaccounted

    def sent(self, transactions: int, received: int) -> float | None:
        if self.constant or not (received or self.deliveries):
            return self.notifications * transactions
        if self.fan_out:
            return received / self.fan_out
        return self.notifications * transactions if self.notifications else None


def read_commits(log: str) -> list[Commits]:
    """Return each session's notifying commits. A rolled-back transaction never reaches PreCommit_Notify.

    A commit can still fail later, as in a serialization failure. The error then has the same virtual transaction id.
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


def expected_deliveries(sessions: Sequence[Commits], listening: Mapping[Channel, int]) -> int:
    """Return the number of deliveries if each logged call sent a notification."""
    return sum(listening.get(channel, 0) for commit in chain(*sessions) for channel in commit)


def take_census(
    sessions: Sequence[Commits], clients: int, rounds: int, listening: Mapping[Channel, int], kept: int | None = None
) -> Census:
    """Sum up a run in which each client ran `rounds` transactions. `kept` is the deliveries, if calls were dropped."""
    transactions = clients * rounds
    sent = Counter(channel for commit in chain(*sessions) for channel in commit)
    fan_outs = {listening.get(channel, 0) for channel in sent or listening}
    fan_out = fan_outs.pop() if len(fan_outs) == 1 else None
    unheard = [channel for channel in sent if channel not in listening]
    notifications, deliveries = float(sent.total()), expected_deliveries(sessions, listening)

    def listeners_reached(commit: Sequence[Channel]) -> tuple[int, ...]:
        return tuple(listening.get(channel, 0) for channel in commit)

    constant = _all_alike([list(map(listeners_reached, commits)) for commits in sessions], clients, rounds)
    if kept is not None:
        constant = constant and bool(fan_out) and kept % transactions == 0
        notifications *= kept / deliveries
        return Census(notifications / transactions, kept / transactions, constant, None, fan_out, unheard)

    same_channels = _all_alike(sessions, clients, rounds)
    if not deliveries and any(len(set(commit)) < len(commit) for commit in chain(*sessions)):
        constant = same_channels = False  # Without listeners, nothing shows whether the calls were duplicates.
    by_channel = {channel: count // transactions for channel, count in sent.items()} if same_channels else None
    return Census(notifications / transactions, deliveries / transactions, constant, by_channel, fan_out, unheard)


def _all_alike(sessions: Sequence[Sequence[object]], clients: int, rounds: int) -> bool:
    """Tell whether every client did the same in every transaction. A client may own several sessions."""
    if len(sessions) == clients * rounds and len(set(map(tuple, sessions))) == 1:
        return True  # Each transaction had its own session.
    patterns = set()
    for commits in sessions:
        pattern = list(commits[: len(commits) // rounds])
        if pattern * rounds != list(commits):
            return False
        patterns.add(tuple(pattern))
    return not sessions or clients == 1 or (len(sessions) == clients and len(patterns) == 1)
