"""Notifications as Trace Event JSON, for Perfetto: a process for each build, and a track for each backend."""

import itertools
import json
from collections.abc import Iterator, Sequence

from pgdrill.instruments.journey.readings import STAGES, Trip

_Event = dict[str, object]
# The times of a trip within the server. The first two are those of the commit lock.
_ASKED, _GRANTED, _WRITTEN, _SIGNALLING, _SIGNALLED, _WOKEN, _READ, _SENT = range(8)


def trace_json(trips_by_cell: dict[str, Sequence[Trip]]) -> str:
    events, arrow_ids = [], itertools.count(1)
    for pid, (name, trips) in enumerate(trips_by_cell.items(), 1):
        events += [{**event, "pid": pid} for event in _events(name, trips, arrow_ids)]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}, separators=(",", ":")) + "\n"


def _events(name: str, trips: Sequence[Trip], arrow_ids: Iterator[int]) -> Iterator[_Event]:
    origin = min(trip.times[0] for trip in trips)
    yield {"ph": "M", "name": "process_name", "args": {"name": name}}
    roles = {trip.listener: "listener" for trip in trips} | {trip.sender: "notifier" for trip in trips}
    for pid, role in roles.items():
        yield {"ph": "M", "name": "thread_name", "tid": pid, "args": {"name": f"{role} {pid}"}}

    commits: dict[int, list[Trip]] = {}
    batches: dict[tuple[int, float], list[Trip]] = {}  # what was sent to a listener at one time
    for trip in trips:
        server_times = trip.times[1:-1] if len(trip.times) > len(STAGES) else trip.times
        trip = Trip(trip.xid, trip.sender, trip.listener, [round(time - origin, 1) for time in server_times])
        commits.setdefault(trip.xid, []).append(trip)
        batches.setdefault((trip.listener, trip.times[_SENT]), []).append(trip)

    written_at, track_ends = {}, dict.fromkeys(roles, 0.0)
    for commit in sorted(commits.values(), key=lambda commit: commit[0].times[_ASKED]):
        xid, sender = commit[0].xid, commit[0].sender
        latest = [max(trip.times[step] for trip in commit) for step in range(_SIGNALLED + 1)]
        asked, granted, written, signalling, signalled = latest
        asked = max(asked, track_ends[sender])
        if granted > asked:
            yield _slice(STAGES[1], sender, asked, granted, xid=xid)
            yield _slice("holding the commit lock", sender, granted, signalling, xid=xid)
        yield _slice(STAGES[2], sender, granted, written, xid=xid)
        yield _slice(STAGES[3], sender, written, signalling, xid=xid)
        yield _slice(STAGES[4], sender, signalling, signalled, xid=xid)
        written_at[xid], track_ends[sender] = written, signalled

    track_ends = dict.fromkeys(roles, 0.0)
    for (listener, sent), batch in sorted(batches.items()):
        signalled = max(track_ends[listener], min(trip.times[_SIGNALLED] for trip in batch))
        woken = max(track_ends[listener], min(trip.times[_WOKEN] for trip in batch))
        read, track_ends[listener] = max(trip.times[_READ] for trip in batch), sent
        yield _slice(STAGES[5], listener, signalled, woken)
        yield _slice(STAGES[6], listener, woken, read, notifications=len(batch))
        yield _slice(STAGES[7], listener, read, sent, notifications=len(batch))
        for trip in batch:
            arrow = {"name": "delivery", "cat": "notify", "id": next(arrow_ids)}
            yield {**arrow, "ph": "s", "tid": trip.sender, "ts": round(written_at[trip.xid] + 0.05, 2)}
            yield {**arrow, "ph": "f", "bp": "e", "tid": listener, "ts": round(read + 0.05, 2)}


def _slice(name: str, pid: int, start: float, end: float, **details: int) -> _Event:
    duration = round(max(0, end - start), 1)
    return {"ph": "X", "cat": "notify", "name": name, "tid": pid, "ts": start, "dur": duration, "args": details}
