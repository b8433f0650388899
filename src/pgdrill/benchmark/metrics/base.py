"""What a metric is, and how the ratio of two builds comes from its values in each block.

A metric is a function of sums over blocks. So its value for the run, and its value with any one block left out,
come from the same rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.intervals import Ratio, jackknife_ratio, mean_ratio, unpaired_ratio
from pgdrill.benchmark.results import BenchmarkResult

Row = npt.NDArray[np.float64]


@dataclass(frozen=True)
class Series:
    """One metric of one cell."""

    rows: dict[int, Row]  # by block number
    value_of: Callable[[Row], float]  # takes one row, or a sum of rows
    unit: str = ""  # Only series of the same unit can be compared.
    is_tail: bool = False  # whether a few of the blocks can set the value of their sum


@dataclass(frozen=True)
class Metric:
    title: str
    series: Callable[[BenchmarkEvidence], Series]
    value: Callable[[BenchmarkResult], float | None]  # the figure to show beside a verdict
    unit: str = "us"
    mirrors_tps: bool = False  # whether it follows from the tps when the load has no fixed rate


def quotient_series(pairs: Mapping[int, tuple[float, float]], unit: str = "") -> Series:
    """Make the series of a metric that is one sum divided by another. Blocks in which either is 0 are left out."""
    rows = {number: np.array(pair, float) for number, pair in pairs.items() if min(pair) > 0}
    return Series(rows, lambda row: float(row[0] / row[1]), unit)


def paired(base: Series, other: Series, comparisons: float) -> tuple[Ratio, int] | None:
    """Return the ratio of other to base in the blocks that both have, and the number of those blocks."""
    if not (shared := [number for number in other.rows if number in base.rows]):
        return None
    base_rows, other_rows = (np.array([side.rows[number] for number in shared]) for side in (base, other))
    base_sum, other_sum = base_rows.sum(axis=0), other_rows.sum(axis=0)
    remainders = zip(base_sum - base_rows, other_sum - other_rows, strict=True) if len(shared) > 1 else ()
    leave_one_out = [other.value_of(other_rest) / base.value_of(base_rest) for base_rest, other_rest in remainders]
    ratio = jackknife_ratio(other.value_of(other_sum) / base.value_of(base_sum), leave_one_out, comparisons)
    if other.is_tail:
        # If the host stalled one build in two blocks, leaving either out changes nothing, and the jackknife is sure.
        by_block = [other.value_of(other.rows[number]) / base.value_of(base.rows[number]) for number in shared]
        ratio = ratio.widened_to(mean_ratio(by_block, comparisons))
    return ratio, len(shared)


def unpaired(base: Series, other: Series, comparisons: float) -> tuple[Ratio, int] | None:
    base_values, other_values = ([side.value_of(row) for row in side.rows.values()] for side in (base, other))
    blocks = min(len(base_values), len(other_values))
    return (unpaired_ratio(base_values, other_values, comparisons), blocks) if blocks else None
