"""Read what `pgbench --log` wrote: when each transaction began and ended.

Its durations cannot be trusted. If the server answers before pgbench next gets the CPU, pgbench does not look at the
clock again, and logs no time at all. The time at which it writes the line is right.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt

from pgdrill.errors import PgdrillError

# pgbench reads the clock after a meta-command. At a fixed rate, only a script that ends in one logs true durations.
READ_CLOCK = b"\n\n\\set pgdrill_clock 0\n"


@dataclass(frozen=True)
class TransactionLog:
    """Unix times in microseconds, each list in order."""

    starts: list[int]
    ends: list[int]
    failures: list[int]
    by_client: defaultdict[int, list[tuple[float, float, int]]] = field(default_factory=lambda: defaultdict(list))
    """When each transaction was due, began and ended. It begins late only at a fixed rate. NaN is unknown."""

    def __len__(self) -> int:
        return len(self.ends)

    def spans(self) -> npt.NDArray[np.float64]:
        """Return a row for each transaction whose start is known, with its start and its end."""
        times = np.array([times for client in self.by_client.values() for times in client], float).reshape(-1, 3)
        return times[~np.isnan(times[:, 1]), 1:]

    def warm_latencies(self) -> list[float]:
        """Return the times from due to end, as pgbench takes them, but without each client's first, cold one."""
        return [end - due for client in self.by_client.values() for due, _, end in client[1:] if not math.isnan(due)]


def read_log(lines: Iterable[bytes], throttled: bool = False) -> TransactionLog:
    """A line is: client, number, duration, script, the end's seconds and microseconds, and at a fixed rate the lag."""
    log = TransactionLog([], [], [])
    last_end: dict[bytes, int] = {}
    for line in lines:
        try:
            client, _, duration, _, seconds, microseconds, *rest = line.split()
            end = int(seconds) * 1_000_000 + int(microseconds)
            if not duration.isdigit():
                log.failures.append(end)
                last_end[client] = end
                continue
            due = end - int(duration)
            if throttled:
                start = due + int(rest[0])
            else:
                start = due = last_end.get(client, due)
            log.by_client[int(client)].append((due, start, end) if start < end else (math.nan, math.nan, end))
            last_end[client] = end
        except (ValueError, IndexError):
            raise PgdrillError("pgbench's log of transactions is damaged; is the disk full?") from None
        log.starts.append(start)
        log.ends.append(end)
    for times in (log.starts, log.ends, log.failures):
        times.sort()
    return log


def count_between(times: list[int], start: float, end: float) -> int:
    """Count the sorted `times`, in microseconds, that lie from `start` to `end`, in seconds."""
    return bisect.bisect_left(times, end * 1e6) - bisect.bisect_left(times, start * 1e6)
