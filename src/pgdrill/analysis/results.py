"""A run's results. Encoded as they stand, these types are the JSON of `pgdrill summary`.

None is a number that was not measured; `Result.not_measured` says why.
"""

from typing import Literal

from msgspec import Struct, field

from pgdrill.runs.schema import FORMAT, Cell, Notice, Role

Verdict = Literal["faster", "slower", "same", "unclear"]


class Estimate(Struct):
    """A mean and its 95% interval."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None


class Costs(Struct, kw_only=True):
    cpu_us: float | None = None
    kill: float | None = None
    sigusr1_sent: float | None = None
    sigusr1_delivered: float | None = None
    sigusr1_coalesced: float | None = None
    sigurg_sent: float | None = None
    syscalls: float | None = None
    context_switches: float | None = None
    voluntary_switches: float | None = None
    forced_switches: float | None = None
    wakeups: float | None = None
    wasted_wakeups: float | None = None


class KillCauses(Struct, kw_only=True):
    notify: float | None = None
    lock_handoff: float | None = None
    self: float | None = None
    other: float | None = None


class RoleCosts(Struct, kw_only=True):
    """One role's part of the bill."""

    costs: Costs
    kill_by_cause: KillCauses
    syscalls: dict[str, float] | None


class Bill(Struct, kw_only=True):
    unit: Literal["NOTIFY", "transaction"]  # the latter where the load sends no notification
    total: RoleCosts
    roles: dict[Role, RoleCosts]


class Spread(Struct, kw_only=True):
    """A histogram in brief. A percentile is the upper edge of its bucket."""

    count: int
    mean_us: float | None = None
    p50_us: float | None = None
    p99_us: float | None = None
    max_us: float | None = None
    buckets: list[tuple[float, float, int]] = []


class DeliveryResult(Struct, kw_only=True):
    expected: int | None = None
    received: int | None = None
    received_at_end: int | None = None
    backlog: int | None = None  # what was still on its way when the load ended
    drain_seconds: float | None = None  # the longest
    lost: int | None = None
    duplicated: int | None = None
    out_of_order: int | None = None
    latency: Spread | None = None  # from commit to receipt


class ProfileResult(Struct, kw_only=True):
    coverage: float | None = None
    samples: int | None = None
    lost_samples: int | None = None


class WaitShare(Struct, kw_only=True):
    role: Role
    event: str
    sessions: float  # on average


class Waits(Struct, kw_only=True):
    events: list[WaitShare] | None = None
    lock_waiters: float | None = None  # sessions waiting for the commit lock, on average
    lock_wait: Spread | None = None
    lock_hold: Spread | None = None
    run_queue: Spread | None = None


class PassCost(Struct, kw_only=True):
    tps: float
    slowdown: float  # as a fraction of the untraced tps
    noise: float | None  # how far an untraced run of one block strays, 19 times in 20


class Result(Struct, kw_only=True):
    scenario: str
    build: str
    params: dict[str, str]
    tps: Estimate = field(default_factory=Estimate)
    block_tps: list[float] = []
    latency_ms: float | None = None
    notifications_per_second: float | None = None
    notifications_per_transaction: float | None = None
    per_notify: Costs = field(default_factory=Costs)
    kill_by_cause: KillCauses = field(default_factory=KillCauses)
    bill: Bill | None = None
    delivery: DeliveryResult = field(default_factory=DeliveryResult)
    profile: ProfileResult = field(default_factory=ProfileResult)
    syscount_ratio: float | None = None  # bcc's count of syscalls over pgdrill's
    waits: Waits = field(default_factory=Waits)
    passes: dict[str, PassCost] = {}
    findings: list[Notice] = []
    warnings: list[Notice] = []
    not_measured: dict[str, str] = {}  # a reading, such as "signals", to the reason

    @property
    def cell(self) -> Cell:
        return Cell(scenario=self.scenario, build=self.build, params=self.params)


class Comparison(Struct, kw_only=True):
    scenario: str
    params: dict[str, str]
    base: str
    other: str
    ratio: float  # other's tps over base's
    low: float | None  # with `high`, holds at 95% for all of a run's comparisons at once
    high: float | None
    verdict: Verdict
    blocks: int
    warnings: list[Notice] = []


class Summary(Struct, kw_only=True):
    format: int = FORMAT
    results: list[Result]
    comparisons: list[Comparison]
    warnings: list[Notice] = []  # about the run as a whole
