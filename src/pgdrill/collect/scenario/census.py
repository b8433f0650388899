"""Learn what one transaction of a scenario sends, from a short run with the server's trace_notify on.

The server logs each NOTIFY and pg_notify(), in triggers too. That gives what listeners should receive without
asking them, needs no root, and costs the measured slices nothing.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

OPTIONS = "-c trace_notify=on -c log_min_messages=debug1"

_TRACE = re.compile(r"^(\d+) (\S*) DEBUG:  (?:Async_Notify\((.*)\)|PreCommit_Notify)$", re.M)

Commits = list[tuple[str, ...]]
"""For each commit of a session that notified, the channels."""


@dataclass(frozen=True)
class Census:
    """Per transaction of the measured command."""

    notifications: float
    deliveries: float
    """To pgdrill's listeners."""
    constant: bool
    """Every transaction sent as many as every other, so totals follow exactly from their number."""
    by_channel: Mapping[str, int] | None = None
    """Where the channels were the same each time, too."""
    fan_out: float | None = None
    """Listeners for each notification, where that never varied."""

    def expected(self, transactions: int) -> int | None:
        return round(self.deliveries * transactions) if self.constant else None

    def sent(self, transactions: int, received: int) -> float:
        if not self.constant and self.fan_out:
            return received / self.fan_out
        return self.notifications * transactions


def read_commits(log: str) -> list[Commits]:
    """By session. What was rolled back never reaches PreCommit_Notify under its virtual transaction id."""
    pending: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    sessions: defaultdict[str, Commits] = defaultdict(list)
    for pid, transaction, channel in _TRACE.findall(log):
        if channel:
            pending[pid, transaction].append(channel)
        elif channels := pending.pop((pid, transaction), None):
            sessions[pid].append(tuple(channels))
    return list(sessions.values())


def take_census(
    sessions: Sequence[Commits], clients: int, each: int, listening: Mapping[str, int], received: int
) -> Census:
    """Sum up a run in which each of `clients` ran `each` transactions, and listeners got `received`."""
    transactions = clients * each
    sent = Counter(channel for commits in sessions for channels in commits for channel in channels)
    fan_outs = {listening.get(channel, 0) for channel in sent}
    fan_out = fan_outs.pop() if len(fan_outs) == 1 else None
    notifications = float(sent.total())
    deliveries = sum(count * listening.get(channel, 0) for channel, count in sent.items())
    counted = [[tuple(listening.get(channel, 0) for channel in commit) for commit in commits] for commits in sessions]
    constant = _repeats(counted, clients, each)
    by_channel = {channel: count // transactions for channel, count in sent.items()}
    same_channels = _repeats(sessions, clients, each)

    # The log shows calls. The server folds equal ones in a transaction, and drops those of a rolled-back savepoint.
    several = any(len(commit) > 1 for commits in sessions for commit in commits)
    if several and received < deliveries:
        notifications *= received / deliveries
        constant = constant and bool(fan_out) and received % transactions == 0
        return Census(notifications / transactions, received / transactions, constant, None, fan_out)
    if not deliveries and any(len(set(commit)) < len(commit) for commits in sessions for commit in commits):
        constant = same_channels = False  # nobody listens, so nothing shows whether those were equal
    return Census(
        notifications / transactions,
        deliveries / transactions,
        constant,
        by_channel if same_channels else None,
        fan_out,
    )


def _repeats(sessions: Sequence[Sequence[object]], clients: int, each: int) -> bool:
    """Whether every client did the same in every transaction. A client may own several sessions."""
    patterns = set()
    for commits in sessions:
        pattern = list(commits[: len(commits) // each])
        if pattern * each != list(commits):
            return False
        patterns.add(tuple(pattern))
    return not sessions or clients == 1 or (len(sessions) == clients and len(patterns) == 1)
