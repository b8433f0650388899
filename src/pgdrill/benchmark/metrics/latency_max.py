"""The longest transaction of a block. Blocks have a geometric mean, so that one hiccup of the host does not decide."""

import math

import numpy as np

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.metrics.base import Metric, Series
from pgdrill.benchmark.transaction_latency import longest_by_block


def _series(evidence: BenchmarkEvidence) -> Series:
    rows = {number: np.array([math.log(longest), 1]) for number, longest in longest_by_block(evidence).items()}
    return Series(rows, lambda row: math.exp(row[0] / row[1]))


METRIC = Metric(
    "block's longest",
    _series,
    value=lambda result: result.transaction_latency.block_max_us if result.transaction_latency else None,
)
