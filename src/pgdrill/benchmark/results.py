"""The results that only a benchmark has. Their fields are the keys of the JSON."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

from pgdrill.instruments.evidence import Unit
from pgdrill.instruments.result import Result
from pgdrill.instruments.spread import Spread
from pgdrill.runs.schema import Conditions, Notice

Verdict = Literal["faster", "slower", "same", "unclear", "invalid"]
MetricVerdict = Literal["better", "worse", "same", "unclear"]


class GroupResult(Struct, kw_only=True):
    """The listeners that a scenario gave one `--name`."""

    name: str
    listeners: int
    expected: int | None
    received: int
    lost: int | None
    duplicated: int | None
    latency: Spread | None


class DeliveryResult(Struct, kw_only=True):
    expected: int | None = None
    received: int | None = None
    received_at_end: int | None = None
    backlog: int | None = None  # what was still on its way when the load ended
    drain_seconds: float | None = None  # the longest
    lost: int | None = None
    duplicated: int | None = None
    out_of_order: int | None = None
    latency: Spread | None = None  # up to receipt
    latency_from: Literal["commit", "transaction start"] | None = None  # the first with `listeners --check-order`
    groups: list[GroupResult] = []


class TransactionLatency(Struct):
    """A percentile is None if too few transactions were timed for it."""

    count: int  # behind the percentiles
    p50_us: float | None
    p99_us: float | None
    p999_us: float | None
    max_us: float  # the longest transaction
    block_max_us: float  # the geometric mean of each block's longest


class Gain(Struct):
    """A part of what limits the load, and the most that its removal could add to the tps."""

    function: str  # or a state of the commit lock, such as its hand-off
    mostly_in: str | None  # a function that it calls, and that has nearly all of its cost
    us: float  # for one NOTIFY, or one transaction, with all that it calls
    share: float  # of the limiting resource's time
    max_gain: float | None  # as a fraction of the tps, allowing for chance; None if it is nearly all that there is
    margin: float  # how far `share` may be off by chance


class Limit(Struct, kw_only=True):
    resource: Literal["commit-lock", "cpu", "clients", "rate", "waits"] | None = None
    why_unknown: str | None = None
    lock_busy: float | None = None  # the share of a traced window in which the commit lock was held or handed on
    lock_held: float | None = None  # the part of the lock's busy time in which it was held
    cpu_busy: float | None = None  # of the CPUs that the server could use, untraced
    gains: list[Gain] = []


class BenchmarkResult(Result, kw_only=True):
    block_tps: list[float] = field(default_factory=list)
    latency_ms: float | None = None
    transaction_latency: TransactionLatency | None = None
    delivery: DeliveryResult = field(default_factory=DeliveryResult)
    conditions: Conditions = Conditions()
    limit: Limit = field(default_factory=Limit)

    @property
    def unit(self) -> Unit:
        return self.bill.unit if self.bill else "NOTIFY"

    @property
    def notify_rate(self) -> float | None:
        """NOTIFYs a second, to show beside the tps. Like that, and unlike the JSON's rate, it weighs blocks alike."""
        if self.tps.mean is None or self.notifications_per_transaction is None:
            return self.notifications_per_second
        return self.tps.mean * self.notifications_per_transaction


class MetricRatio(Struct):
    ratio: float  # other's value over base's
    low: float | None
    high: float | None
    verdict: MetricVerdict


class Comparison(Struct):
    scenario: str
    params: dict[str, str]
    base: str
    other: str
    ratio: float | None  # other's tps over base's
    low: float | None  # with `high`, holds at 95% for all of a run's comparisons at once
    high: float | None
    verdict: Verdict
    blocks: int
    warnings: list[Notice] = []
    metrics: dict[str, MetricRatio] = {}  # the metrics other than tps that both builds have
    throttled: bool = False  # at a fixed rate the tps says nothing, and its verdict is always `unclear`
    withheld: str | None = None  # why there is no ratio: a build is invalid, the host stayed busy, or the SQL changed

    @property
    def is_about_tps(self) -> bool:
        """Whether this comparison has a row among the verdicts on throughput."""
        return not self.throttled or self.withheld is not None


def comparison_of(result: Result, comparisons: Iterable[Comparison]) -> Comparison | None:
    """Return the comparison of this result's build with the baseline."""
    for comparison in comparisons:
        if (comparison.scenario, comparison.params, comparison.other) == (result.scenario, result.params, result.build):
            return comparison
    return None
