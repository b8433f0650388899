"""kill() by signal, role and cause, and what became of each signal."""

import signal
from collections import Counter
from collections.abc import Callable

from pgdrill.collect.collectors.bpftrace import ProbeCollector
from pgdrill.collect.collectors.probe_output import Maps
from pgdrill.runs.schema import ROLES, Cause, Role, SignalCount, Signals

_PEER = 0
_CAUSES: dict[int, Cause] = {_PEER: "other", 1: "self", 2: "lock_handoff", 3: "other"}  # as signals.bt numbers them
_NAMES = {int(number): number.name for number in signal.Signals}


class SignalCounter(ProbeCollector):
    tags = ("signals",)
    probe = "signals.bt"
    totals = {"@kills": "@all_kills"}  # noqa: RUF012

    def interpret(self, maps: Maps) -> None:
        self.recording.capture.readings.append(count_signals(maps, self.recording.role))


def count_signals(maps: Maps, role_of: Callable[[int], Role]) -> Signals:
    kills: Counter[tuple[Role, int, Cause]] = Counter()
    to_peers: Counter[Role] = Counter()
    for (pid, number, why), count in maps.counts("@kills").items():
        kills[role_of(pid), number, _CAUSES[why]] += count
        if why == _PEER and number == signal.SIGUSR1:
            to_peers[role_of(pid)] += count

    # A map of sender and receiver together would need a million keys for a thousand sessions. The receivers alone
    # give the exact number of wake-ups; they are put down to notifiers first, then listeners, then the rest.
    wakeups = sum(count for (pid,), count in maps.counts("@sigusr1_to").items() if role_of(pid) == "listener")
    for role in ROLES:
        share = min(wakeups, to_peers[role])
        wakeups -= share
        kills[role, signal.SIGUSR1, "notify"] += share
        kills[role, signal.SIGUSR1, "other"] -= share

    def by_receiver(name: str) -> list[SignalCount]:
        counts: Counter[tuple[Role, int]] = Counter()
        for (pid, number), count in maps.counts(name).items():
            counts[role_of(pid), number] += count
        return [SignalCount(role=role, signal=_name(number), count=n) for (role, number), n in counts.most_common()]

    return Signals(
        kills=[
            SignalCount(role=role, signal=_name(number), cause=cause, count=count)
            for (role, number, cause), count in (+kills).most_common()
        ],
        delivered=by_receiver("@delivered"),
        coalesced=by_receiver("@coalesced"),
    )


def _name(number: int) -> str:
    return _NAMES.get(number, f"signal {number}")
