"""Follow notifications from the sender's transaction to a listener's client.

The server's events are joined by transaction id. The clients' own times, where pgdrill has them, give the two ends.
"""

import bisect
import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Receipt, Recorded
from pgdrill.errors import Unavailable
from pgdrill.instruments.journey.readings import STAGES, Journeys, Trip
from pgdrill.runs.loads import histogram

_CLOCK_SLACK = 5  # microseconds
_STRETCH_TRIPS, _STRETCH_COMMITS = 2000, 300


class Commit(NamedTuple):
    sender: int
    began: float  # in microseconds of Unix time, as are the rest
    asked: float  # for the commit lock
    granted: float
    written: float
    signalling: float
    marked: float  # as committed, which is after its flush and before anybody can see it


class JourneyTracer(ProbeRecorder):
    tags = ("journey",)
    probe = "journey.bt"

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        shift = (time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)) / 1000
        events = Events(maps, shift)
        receipts = window.receipts
        if receipts is None:
            tried = [events.trip(*key) for key, read in events.reads.items() if events.opened <= read <= events.until]
        else:
            receipts = [receipt for receipt in receipts if events.opened <= receipt.sent <= events.until]
            tried = [events.whole_trip(receipt) for receipt in receipts]
        if not tried:
            raise Unavailable("no notification was delivered during its window")
        if not any(tried):
            cause = "this build's queue may not hold transaction ids as stock's does"
            raise Unavailable(f"no notification could be followed: {cause}")
        return [_sum_up([trip for trip in tried if trip], tried.count(None), receipts)]


class Events:
    """What the probe saw, on the clients' clock."""

    def __init__(self, maps: Maps, shift: float) -> None:
        def at(nanoseconds: int) -> float:
            return nanoseconds / 1000 + shift

        self.opened = at(maps.scalar("@opened"))
        self.until = at(maps.scalar("@closed" if maps.scalar("@room") > 0 else "@whole"))
        self.reads = {(pid, xid): at(ns) for (pid, xid), ns in maps.counts("@reads").items()}
        self._commits: dict[int, Commit] = {}
        self._by_sender: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
        for xid, (pid, began, asked, granted, written, signalling, marked) in maps.entries("@commits").items():
            lock = (asked, granted) if began <= asked <= granted else (began, began)  # else it is an earlier commit's
            self._commits[int(xid)] = Commit(pid, *map(at, (began, *lock, written, signalling, marked)))
            self._by_sender[pid].append((at(began), int(xid)))
        for commits in self._by_sender.values():
            commits.sort()
        self._wakes: defaultdict[int, list[tuple[float, float]]] = defaultdict(list)
        for (pid, woke), signalled in sorted(maps.counts("@wakes").items()):
            self._wakes[pid].append((at(woke), at(signalled)))
        self._sends: defaultdict[int, list[float]] = defaultdict(list)
        for pid, sent in sorted(maps.counts("@sends")):
            self._sends[pid].append(at(sent))
        self._released = dict(self._releases())

    def _releases(self) -> Iterator[tuple[tuple[int, int], float]]:
        """Yield when each read became possible. Without the commit lock, an earlier entry may commit later."""
        last: dict[int, Commit] = {}
        for listener, xid in sorted(self.reads, key=self.reads.__getitem__):
            if commit := self._commits.get(xid):
                ahead = last[listener] = max(last.get(listener, commit), commit, key=lambda other: other.marked)
                yield (listener, xid), ahead.signalling if ahead.marked > commit.signalling else commit.signalling

    def trip(self, listener: int, xid: int) -> Trip | None:
        """Return the part of a trip that lies within the server."""
        commit, read, sends = self._commits.get(xid), self.reads[listener, xid], self._sends[listener]
        sent = bisect.bisect_left(sends, read)
        if not commit or sent == len(sends):
            return None
        # The first signal that the listener took since, whoever sent it. It may have been pending already.
        wakes, ready = self._wakes[listener], self._released[listener, xid]
        taken = bisect.bisect_left(wakes, (ready,))
        woke, signalled = wakes[taken] if taken < len(wakes) and wakes[taken][0] <= read else (ready, ready)
        steps = [commit.asked, commit.granted, commit.written, ready, max(signalled, ready), woke]
        # A listener that is already running may find a commit before its sender has begun to signal.
        return Trip(xid, commit.sender, listener, [*(min(step, read) for step in steps), read, sends[sent]])

    def whole_trip(self, receipt: Receipt) -> Trip | None:
        """Return a receipt's trip. A backend commits serially, so it is among the first commits since `sent`."""
        commits = self._by_sender[receipt.sender]
        for index in range(bisect.bisect_left(commits, (receipt.sent - _CLOCK_SLACK,)), len(commits)):
            began, xid = commits[index]
            if began > receipt.arrived:
                break
            if (receipt.listener, xid) in self.reads:
                trip = self.trip(receipt.listener, xid)
                if not trip or trip.times[-1] > receipt.arrived + _CLOCK_SLACK:
                    break
                times = [min(receipt.sent, trip.times[0]), *trip.times, max(receipt.arrived, trip.times[-1])]
                return Trip(xid, trip.sender, trip.listener, times)
        return None


def _sum_up(trips: list[Trip], unmatched: int, receipts: Sequence[Receipt] | None) -> Journeys:
    names = STAGES[1:-1] if receipts is None else STAGES
    trips = sorted(trips, key=lambda trip: trip.times[-1] - trip.times[0])
    stages = [[end - start for start, end in itertools.pairwise(trip.times)] for trip in trips]
    slowest = stages[-max(1, len(stages) // 100) :]
    return Journeys(
        stages=dict(zip(names, map(histogram, zip(*stages, strict=True)), strict=True)),
        slowest=[statistics.fmean(column) for column in zip(*slowest, strict=True)],
        typical=stages[len(stages) // 2],
        slow=slowest[0],
        unmatched=unmatched,
        measured=None if receipts is None else histogram([receipt.arrived - receipt.sent for receipt in receipts]),
        stretch=list(_stretch(trips)),
    )


def _stretch(trips: list[Trip]) -> Iterator[Trip]:
    """Yield the trips of consecutive whole commits, from the middle of the window."""
    by_xid: defaultdict[int, list[Trip]] = defaultdict(list)
    for trip in sorted(trips, key=lambda trip: trip.times[2]):
        by_xid[trip.xid].append(trip)
    commits = list(by_xid.values())
    count = max(1, min(_STRETCH_COMMITS, _STRETCH_TRIPS * len(commits) // len(trips)))
    first = max(0, (len(commits) - count) // 2)
    for trip in itertools.chain(*commits[first : first + count]):
        yield Trip(trip.xid, trip.sender, trip.listener, [round(at, 1) for at in trip.times])
