"""A metric in each block, and the ratio of two builds.

A metric is a function of sums over blocks. So its value for the run, and its value with any one block left out,
come from the same rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from pgdrill.benchmark.intervals import Ratio, jackknife_ratio, unpaired_ratio

Row = npt.NDArray[np.float64]


@dataclass(frozen=True)
class Series:
    """One metric of one cell."""

    rows: dict[int, Row]
    """By block."""
    of: Callable[[Row], float]

    unit: str = ""
    """Only series of the same unit can be compared."""

    def each(self) -> list[float]:
        return [self.of(row) for row in self.rows.values()]


def quotient_series(pairs: Mapping[int, tuple[float, float]], unit: str = "") -> Series:
    """Make the series of a metric that is one sum divided by another. Blocks in which either is 0 are left out."""
    rows = {number: np.array(pair, float) for number, pair in pairs.items() if min(pair) > 0}
    return Series(rows, lambda row: float(row[0] / row[1]), unit)


def paired(base: Series, other: Series, comparisons: float) -> tuple[Ratio, int] | None:
    """With the number of blocks that both have."""
    if not (shared := [number for number in other.rows if number in base.rows]):
        return None
    ours, theirs = (np.array([side.rows[number] for number in shared]) for side in (base, other))
    sums = ours.sum(axis=0), theirs.sum(axis=0)
    rests = zip(sums[0] - ours, sums[1] - theirs, strict=True) if len(shared) > 1 else ()
    without = [other.of(its) / base.of(mine) for mine, its in rests]
    return jackknife_ratio(other.of(sums[1]) / base.of(sums[0]), without, comparisons), len(shared)


def unpaired(base: Series, other: Series, comparisons: float) -> tuple[Ratio, int] | None:
    blocks = min(len(base.rows), len(other.rows))
    return (unpaired_ratio(base.each(), other.each(), comparisons), blocks) if blocks else None
