"""The quantities on which builds get a verdict, with a module for each. `--help` imports this, so keep it light."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pgdrill.benchmark.metrics.base import Metric
METRIC_NAMES = ("tps", "cpu", "latency", "delivery_p50", "delivery_p99", "latency_p99", "latency_p999", "latency_max")
COST_METRICS = METRIC_NAMES[1:]  # the metrics of which less is better


def get_metric(name: str) -> "Metric":
    metric: Metric = importlib.import_module(f"{__name__}.{name}").METRIC
    return metric
