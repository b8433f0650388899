"""Count kill() calls by signal, role and cause, and what became of each signal."""

import signal
from collections import Counter
from collections.abc import Callable

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded
from pgdrill.instruments.signals.readings import Cause, SignalCount, Signals
from pgdrill.runs.schema import ROLES, Role

_TO_PEER, _COMMIT_LOCK, _OTHER_LOCK = 0, 1, 3  # why, as signals.bt numbers it
_HANDOFFS = (_COMMIT_LOCK, _OTHER_LOCK)
_DELIVERED, _COALESCED = 0, 2  # the kernel's TRACE_SIGNAL_*
_TOLERATED_SIGNALS = 5  # between notifiers, with no known cause
_NAMES = {int(number): number.name for number in signal.Signals}


class SignalCounter(ProbeRecorder):
    tags = ("signals",)
    probe = "signals.bt"
    keys_per_process = 5
    totals = {"@sent": "@all_sent", "@received": "@all_sent"}  # noqa: RUF012

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        load = window.load
        notifiers_listen = load is not None and (load.clients_listen or load.round_trips is not None)
        return [count_signals(maps, window.role, notifiers_listen=notifiers_listen)]


def count_signals(maps: Maps, role_of: Callable[[int], Role], *, notifiers_listen: bool = False) -> Signals:
    sent, received = maps.counts("@sent"), maps.counts("@received")
    listening = ("listener", "notifier") if notifiers_listen else ("listener",)
    kills: Counter[tuple[Role, int, Cause]] = Counter()
    to_peers: Counter[Role] = Counter()
    outcomes: Counter[tuple[int, Role, int]] = Counter()
    wakeups = 0
    for (pid, number, result), count in maps.counts("@own").items():
        kills[role_of(pid), number, "self"] += count
        outcomes[result, role_of(pid), number] += count
    for (pid, number, why), count in sent.items():
        kills[role_of(pid), number, "lock_handoff" if why in _HANDOFFS else "other"] += count
        if (number, why) == (signal.SIGUSR1, _TO_PEER):
            to_peers[role_of(pid)] += count
    for (pid, number, why, result), count in received.items():
        outcomes[result, role_of(pid), number] += count
        if (number, why) == (signal.SIGUSR1, _TO_PEER) and role_of(pid) in listening:
            wakeups += count

    # A map of sender and receiver together would need a million keys for a thousand sessions. The receivers alone
    # give the exact number of wake-ups; they are put down to notifiers first, then listeners, then the rest.
    for role in ROLES:
        share = min(wakeups, to_peers[role])
        wakeups -= share
        kills[role, signal.SIGUSR1, "notify"] += share
        kills[role, signal.SIGUSR1, "other"] -= share

    signals = Signals(kills=[], delivered=[], coalesced=[])
    signals.handoffs_seen = _handoffs_seen(maps, role_of, notifiers_listen)
    signals.commit_lock_handoffs = sum(count for (_, _, why), count in sent.items() if why == _COMMIT_LOCK)
    for (role, number, cause), count in (+kills).most_common():
        signals.kills.append(SignalCount(role=role, signal=_name(number), cause=cause, count=count))
    for (result, role, number), count in outcomes.most_common():
        if result in (_DELIVERED, _COALESCED):
            counts = signals.delivered if result == _DELIVERED else signals.coalesced
            counts.append(SignalCount(role=role, signal=_name(number), count=count))
    return signals


def _handoffs_seen(maps: Maps, role_of: Callable[[int], Role], notifiers_listen: bool) -> bool:
    """Link-time optimization can inline ProcLockWakeup and still export it, so that its probe attaches and never fires.

    That shows as notifiers waking each other, for which they have hardly any other reason.
    """
    latches = {signal.SIGURG} if notifiers_listen else {signal.SIGURG, signal.SIGUSR1}

    def latch_signals(map_name: str, roles: tuple[Role, ...]) -> int:
        entries = ((key, count) for key, count in maps.counts(map_name).items() if role_of(key[0]) in roles)
        return sum(count for (_, number, why, *_), count in entries if why == _TO_PEER and number in latches)

    sent = maps.counts("@sent")
    handoffs = sum(count for (_, _, why), count in sent.items() if why in _HANDOFFS)
    unexplained = latch_signals("@received", ("notifier",)) - latch_signals("@sent", ("listener", "other"))
    return unexplained <= max(10 * handoffs, _TOLERATED_SIGNALS, sum(sent.values()) / 200)


def _name(number: int) -> str:
    return _NAMES.get(number, f"signal {number}")
