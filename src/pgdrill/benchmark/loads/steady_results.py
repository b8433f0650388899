"""Work out from pgbench's log what happened in the turns of a steady load, once that load has ended."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from pgdrill.benchmark.loads.census import Census
from pgdrill.benchmark.loads.latency import Times
from pgdrill.benchmark.loads.transaction_log import TransactionLog, count_between
from pgdrill.benchmark.loads.turns import Turn
from pgdrill.runs.loads import histogram
from pgdrill.runs.schema import Load, TransactionTimes

_MIN_MARGIN_MICROSECONDS = 1000
_MARGIN_MEDIANS = 3


@dataclass(eq=False)
class MeteredTurn(Turn):
    server_cpu_seconds: float | None = None
    pgbench_cpu_seconds: float = 0
    listening_client_cpu_seconds: float = 0
    standby_cpu_seconds: float = 0
    full_rate_part: Turn | None = None  # Only in an exact turn: the part without the ramp-up and the drain.
    received: int | None = None  # Only in an exact turn: the number of receipts.

    @property
    def client_cpu_seconds(self) -> float:
        return self.pgbench_cpu_seconds + self.listening_client_cpu_seconds + self.standby_cpu_seconds


def running_time(running: Sequence[Turn], times: Times) -> Times:
    """Convert Unix times to a clock that advances only during the `running` spans. Both are in microseconds."""
    edges = turn_edges(running)
    totals = np.cumsum(edges[:, 1] - edges[:, 0])
    readings = np.column_stack([np.append(0, totals[:-1]), totals]).ravel()
    return np.asarray(np.interp(times, edges.ravel(), readings))


def turn_edges(turns: Sequence[Turn]) -> Times:
    """Return a row for each turn, with its start and end in microseconds."""
    return np.array([(1e6 * turn.start, 1e6 * turn.end) for turn in turns])


def running_elapsed(running: Sequence[Turn], timed: Sequence[Turn], sent: Times, arrived: Times) -> Times:
    """Return latencies that leave out the pauses, with NaN for what was sent outside the `timed` turns."""
    in_timed_turn = np.searchsorted(turn_edges(timed).ravel(), sent) % 2 == 1
    return np.where(in_timed_turn, running_time(running, arrived) - running_time(running, sent), np.nan)


def times_in_turns(spans: Times, running: Sequence[Turn], timed: Sequence[Turn]) -> TransactionTimes | None:
    """Return the durations, without the pauses, of the transactions that began in the `timed` turns.

    Resuming holds up whichever transactions met the pause, and those would fill the last percentiles. So percentiles
    leave out what began in a margin at the end of a turn. Choosing by the start favours neither long nor short ones.
    """
    edges = turn_edges(timed)
    position = np.searchsorted(edges.ravel(), spans[:, 0])
    in_turn = position % 2 == 1
    if not in_turn.any():
        return None
    durations = np.diff(running_time(running, spans[in_turn])).ravel()
    left_in_turn = edges.ravel()[position[in_turn]] - spans[in_turn, 0]
    margin = min(max(_MIN_MARGIN_MICROSECONDS, _MARGIN_MEDIANS * np.median(durations)), np.diff(edges).mean() / 2)
    return TransactionTimes(histogram(durations[left_in_turn > margin]), float(durations.max()))


def load_in_turns(turns: Sequence[MeteredTurn], total: Load, log: TransactionLog, census: Census, threads: int) -> Load:
    """Return the part of `total` that fell in `turns`. Delivery stays the total's: a receipt may come turns later."""
    assert total.delivery and total.transactions and total.clients and total.page_faults is not None
    seconds = sum(turn.seconds for turn in turns)
    # In an exact turn pgbench logs the ends of the previous turn's last transactions, and not of this turn's.
    count = sum(count_between(log.starts if turn.full_rate_part else log.ends, turn.start, turn.end) for turn in turns)
    failed = sum(count_between(log.failures, turn.start, turn.end) for turn in turns)
    sent = None if total.notifications is None else total.notifications * count / total.transactions
    received = [turn.received for turn in turns if turn.received is not None]
    if census.fan_out and received and not (total.delivery.lost or total.delivery.duplicated):
        sent = sum(received) / census.fan_out
    server_cpu = [turn.server_cpu_seconds for turn in turns if turn.server_cpu_seconds is not None]
    thread_cpu = sum(turn.pgbench_cpu_seconds for turn in turns) / min(threads, total.clients)
    return replace(
        total,
        seconds=seconds,
        transactions=count,
        failed_transactions=failed,
        notifications=sent,
        latency_ms=1000 * seconds * total.clients / (count + failed) if count else None,  # pgbench's own formula
        cpu_seconds=sum(server_cpu) if len(server_cpu) == len(turns) else None,
        client_busy=max(thread_cpu, sum(turn.listening_client_cpu_seconds for turn in turns)) / seconds,
        client_cpu_seconds=sum(turn.client_cpu_seconds for turn in turns),
        page_faults=round(total.page_faults * count / total.transactions),
    )
