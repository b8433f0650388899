"""Find out from pgbench's log whether pausing has changed a load's throughput.

A pause stops processes. It does not stop a timer, a disk or a standby, so a wait for one of those goes on during the
pause and is missing from the turns. These checks look for the traces that any such wait leaves, whatever its cause.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from pgdrill.benchmark.loads.latency import Times

# Loads that wait only for each other and for a CPU stay below these shares, as `benchmarks/pauses.py` checks.
_MAX_STALLED_SHARE = 0.03
_MAX_UNEVEN_SHARE = 0.05

_MOSTLY_IDLE_CORES = 0.5
_LONG_TRANSACTION_SHARE = 0.1  # of a turn
_STALL_FACTOR = 3  # A transaction has stalled for the time that it took beyond this many times the median.
_PARTS_PER_TURN = 10
_CONFIDENCE = 0.999  # Student's test is strict, since a load of many clients may have only two turns in a block.
_WAITS = "its transactions wait for something that goes on during a pause"


@dataclass(frozen=True)
class PausedLoad:
    """The starts and ends of a load's transactions and turns, in seconds on a clock that stops during pauses."""

    starts: Times
    ends: Times
    turns: Times  # A row for each measured turn, with its start and its end.
    clients: int
    cores: float  # The number of cores that the server and its clients kept busy during the turns.


@dataclass(frozen=True)
class Distortion:
    """Evidence that waits span the pauses."""

    reason: str
    may_be_chance: bool = False  # True for the result of a statistical test, which a long run repeats a hundred times.


def pause_distortion(load: PausedLoad, steal: float) -> Distortion | None:
    """Return the evidence that waits span the pauses, if there is any.

    `steal` is the share of the time for which the hypervisor held the load up, which looks like a stall.
    """
    if _stalled_share(load) > _MAX_STALLED_SHARE + steal:
        return Distortion("some transactions stall, and a stall may go on during a pause")
    if _mostly_waits(load):
        return Distortion(_WAITS)
    if _uneven_share(load) > _MAX_UNEVEN_SHARE:
        return Distortion(_WAITS, may_be_chance=True)
    return None


def _stalled_share(load: PausedLoad) -> float:
    """Return the share of the clients' time that rare waits took, each weighted by its chance of meeting a pause."""
    first, last = load.turns[0, 0], load.turns[-1, 1]
    durations = (load.ends - load.starts)[(load.ends > first) & (load.starts < last)]
    if not len(durations):
        return 0
    stalls = np.maximum(0, durations - _STALL_FACTOR * np.median(durations))
    chances = np.minimum(1, stalls / np.diff(load.turns).mean())
    return float((stalls * chances).sum() / load.clients / (last - first))


def _mostly_waits(load: PausedLoad) -> bool:
    """Tell whether the median transaction is long compared with a turn, although hardly anything runs."""
    long_seconds = _LONG_TRANSACTION_SHARE * np.diff(load.turns).mean()
    return load.cores < _MOSTLY_IDLE_CORES and np.median(load.ends - load.starts) > long_seconds


def _uneven_share(load: PausedLoad) -> float:
    """Return the share of a turn's transactions by which the count runs ahead or behind, if that is beyond chance.

    Waits that run out in a pause all begin again together, so transactions then end at the same points in each turn.
    """
    edges = np.linspace(load.turns[:, 0], load.turns[:, 1], _PARTS_PER_TURN + 1, axis=1)
    counts = np.diff(np.searchsorted(np.sort(load.ends), edges))
    if len(counts) < 2 or not counts.any():
        return 0
    ahead = np.cumsum(counts - counts.mean(axis=1, keepdims=True), axis=1)
    furthest = ahead[:, np.abs(ahead.sum(axis=0)).argmax()]
    standard_error = furthest.std(ddof=1) / np.sqrt(len(furthest))
    beyond_chance = abs(furthest.mean()) > stdtrit(len(furthest) - 1, _CONFIDENCE) * standard_error
    return float(abs(furthest.sum()) / counts.sum()) if beyond_chance else 0
