"""A stretch of notifications as Trace Event JSON, for Perfetto: a process for each build, a track for each backend."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

from pgdrill.instruments.journey.readings import STAGES, Trip

_Event = dict[str, Any]


def trace_json(stretches: dict[str, Sequence[Trip]]) -> str:
    """By the name of the cell."""
    arrows = itertools.count(1)
    events = [
        {**event, "pid": number}
        for number, (name, trips) in enumerate(stretches.items(), 1)
        for event in _events(name, trips, arrows)
    ]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}, separators=(",", ":")) + "\n"


def _events(name: str, trips: Sequence[Trip], arrows: Iterator[int]) -> Iterator[_Event]:
    origin = min(trip.times[0] for trip in trips)
    yield {"ph": "M", "name": "process_name", "args": {"name": name}}
    roles = {trip.listener: "listener" for trip in trips} | {trip.sender: "notifier" for trip in trips}
    for pid, role in roles.items():
        yield {"ph": "M", "name": "thread_name", "tid": pid, "args": {"name": f"{role} {pid}"}}

    # Within the server: asked, granted, written, signalling, signalled, woken, read and sent.
    commits: dict[int, list[tuple[Trip, list[float]]]] = {}
    batches: dict[tuple[int, float], list[tuple[Trip, list[float]]]] = {}
    for trip in trips:
        times = [round(at - origin, 1) for at in (trip.times[1:-1] if len(trip.times) > len(STAGES) else trip.times)]
        commits.setdefault(trip.xid, []).append((trip, times))
        batches.setdefault((trip.listener, times[-1]), []).append((trip, times))

    starts, ends = {}, dict.fromkeys(roles, 0.0)
    for xid, its in sorted(commits.items(), key=lambda item: item[1][0][1][0]):
        sender = its[0][0].sender
        asked, granted, written, signalling, signalled = (max(times[place] for _, times in its) for place in range(5))
        asked, starts[xid] = max(asked, ends[sender]), written
        if granted > asked:
            yield _slice(STAGES[1], sender, asked, granted, xid=xid)
            yield _slice("holding the commit lock", sender, granted, signalling, xid=xid)
        yield _slice(STAGES[2], sender, granted, written, xid=xid)
        yield _slice(STAGES[3], sender, written, signalling, xid=xid)
        yield _slice(STAGES[4], sender, signalling, signalled, xid=xid)
        ends[sender] = signalled

    ends = dict.fromkeys(roles, 0.0)
    for (listener, sent), its in sorted(batches.items()):
        signalled, woke = (max(ends[listener], min(times[place] for _, times in its)) for place in (4, 5))
        read, ends[listener] = max(times[6] for _, times in its), sent
        yield _slice(STAGES[5], listener, signalled, woke)
        yield _slice(STAGES[6], listener, woke, read, notifications=len(its))
        yield _slice(STAGES[7], listener, read, sent, notifications=len(its))
        for trip, _ in its:
            arrow = {"name": "delivery", "cat": "notify", "id": next(arrows)}
            yield {**arrow, "ph": "s", "tid": trip.sender, "ts": round(starts[trip.xid] + 0.05, 2)}
            yield {**arrow, "ph": "f", "bp": "e", "tid": listener, "ts": round(read + 0.05, 2)}


def _slice(name: str, pid: int, start: float, end: float, **details: int) -> _Event:
    return {
        "ph": "X",
        "cat": "notify",
        "name": name,
        "tid": pid,
        "ts": start,
        "dur": round(max(0, end - start), 1),
        "args": details,
    }
