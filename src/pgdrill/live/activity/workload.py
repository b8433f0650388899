"""A live server's work apart from NOTIFY: statements, checkpoints and connections. The fields are keys of the JSON."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.sessions.readings import Sessions, StatementCount
from pgdrill.instruments.waits.readings import ServerCounters, WaitSample
from pgdrill.runs.schema import Capture, SessionId

_MAX_STATEMENTS = 20


@dataclass(frozen=True)
class Statement:
    """Its figures are mean numbers of sessions, and so seconds of sampled time for each second."""

    who: SessionId  # with pid 0
    query_id: str | None  # Without one, this stands for all of the application's statements with this command.
    command: str
    active: float
    running: float  # on a CPU, or waiting for one
    running_long: float  # the same, in a statement that had begun 20 ms before or earlier


@dataclass(frozen=True)
class Workload:
    seconds: float  # between the first and the last reading of the counters
    timed_checkpoints: int
    requested_checkpoints: int
    connections_per_second: float | None
    wal_bytes_per_second: float | None
    full_pages_per_second: float | None


def statements(captures: Sequence[Capture]) -> list[Statement]:
    """Return the statements that were sampled most. Those that want a CPU come first."""
    readings = [reading for capture in captures for reading in capture.readings_of(Sessions)]
    samples = sum(reading.looks for reading in readings) or 1
    groups: defaultdict[tuple[SessionId, str | None, str], list[StatementCount]] = defaultdict(list)
    for count in (count for reading in readings for count in reading.statements):
        groups[count.who, count.query_id, count.command].append(count)
    found = [
        Statement(
            *key,
            active=sum(count.samples for count in counts) / samples,
            running=sum(count.running for count in counts) / samples,
            running_long=sum(count.running_long for count in counts) / samples,
        )
        for key, counts in groups.items()
    ]
    return sorted(found, key=lambda statement: (-statement.running, -statement.active))[:_MAX_STATEMENTS]


def workload(samples: Sequence[WaitSample]) -> Workload | None:
    """Return None unless the server's counters were read twice."""
    readings = [(sample.at, sample.counters) for sample in samples if sample.counters]
    if len(readings) < 2 or readings[-1][0] <= readings[0][0]:
        return None

    def increases(count: Callable[[ServerCounters], int | None]) -> list[tuple[int, float]]:
        """Return each step with its seconds. One in which the statistics were reset is left out."""
        steps = ((count(old), count(new), end - start) for (start, old), (end, new) in itertools.pairwise(readings))
        return [
            (new - old, seconds) for old, new, seconds in steps if old is not None and new is not None and new >= old
        ]

    return Workload(
        seconds=readings[-1][0] - readings[0][0],
        timed_checkpoints=sum(step for step, _ in increases(lambda counters: counters.timed_checkpoints)),
        requested_checkpoints=sum(step for step, _ in increases(lambda counters: counters.requested_checkpoints)),
        connections_per_second=quotient(increases(lambda counters: counters.connections)),
        wal_bytes_per_second=quotient(increases(lambda counters: counters.wal_bytes)),
        full_pages_per_second=quotient(increases(lambda counters: counters.full_pages)),
    )
