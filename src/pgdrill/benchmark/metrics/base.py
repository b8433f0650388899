"""What a metric is."""

from collections.abc import Callable
from dataclasses import dataclass

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.metrics.series import Series
from pgdrill.benchmark.results import BenchmarkResult


@dataclass(frozen=True)
class Metric:
    title: str
    series: Callable[[BenchmarkEvidence], Series]
    """Returns its sums for each block. The ratio of two builds and its interval come from these."""
    value: Callable[[BenchmarkResult], float | None]
    """Returns the figure to show beside a verdict."""
    unit: str = "us"
    mirrors_tps: bool = False
    """Whether it says the same as the tps, unless the load has a fixed rate."""
