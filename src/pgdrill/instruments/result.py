"""A run's results. Encoded as they stand, these types are the JSON of `pgdrill summary`.

None is a number that was not measured; `Result.not_measured` says why.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from pgdrill.benchmark.studies.scaling import Scaling
from pgdrill.instruments.cpu.cell_profiles import CellProfile
from pgdrill.live.evidence.traffic import Channel, Listener
from pgdrill.live.evidence.view import Live
from pgdrill.runs.schema import FORMAT, Cell, Conditions, LockTime, Notice, Role, SessionId

Verdict = Literal["faster", "slower", "same", "unclear", "invalid"]
MetricVerdict = Literal["better", "worse", "same", "unclear"]
Metric = Literal["tps", "cpu", "latency", "delivery_p50", "delivery_p99"]
COSTS: tuple[Metric, ...] = ("cpu", "latency", "delivery_p50", "delivery_p99")
"""The metrics of which less is better."""

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")


class Finding(Struct, kw_only=True):
    id: str
    text: str  # the evidence, and then the fix
    severity: Severity
    start: str | None = None  # ISO 8601; on a live server
    end: str | None = None
    sessions: list[SessionId] = []  # the guilty
    channels: list[str] = []
    fix: str = ""


class Answer(Struct, kw_only=True):
    """Whether NOTIFY is a live server's problem."""

    severity: Severity  # of its worst finding
    text: str
    checked: list[str]  # where nothing is wrong
    instead: list[str]  # what sessions wait for then
    blind: str | None = None  # why it cannot vouch for the server, whatever it found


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
    counts: dict[str, float | None] = {}  # what other collectors counted, by name


class Bill(Struct, kw_only=True):
    unit: Literal["NOTIFY", "transaction"]  # the latter where the load sends no notification
    total: RoleCosts
    roles: dict[Role, RoleCosts]
    wal_bytes: float | None = None  # in steady turns


class Spread(Struct, kw_only=True):
    """A histogram in brief. A percentile is the upper edge of its bucket."""

    count: int
    mean_us: float | None = None
    p50_us: float | None = None
    p99_us: float | None = None
    max_us: float | None = None
    buckets: list[tuple[float, float, int]] = []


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


class ProfileResult(Struct, kw_only=True):
    coverage: float | None = None
    samples: int | None = None
    lost_samples: int | None = None
    over_untraced: float | None = None  # its total before it was scaled, over the untraced CPU time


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
    lock_handoff: Spread | None = None
    lock_time: LockTime | None = None
    lock_handoff_kills: float | None = None  # per NOTIFY, to hand on the commit lock and no other
    lock_pass: str = "waits"  # the key in `Result.passes` of the window that timed the commit lock


class LockCosts(Struct, kw_only=True):
    """Per NOTIFY, or per transaction where the bill is."""

    acquires_per_notify: float
    waits_per_notify: float  # that slept
    wait_us: float
    hold_us: float


class LockCaller(LockCosts, kw_only=True):
    role: Role
    caller: str


class Lock(LockCosts, kw_only=True):
    name: str
    callers: list[LockCaller]


class Calls(Struct, kw_only=True):
    calls_per_notify: float | None  # or per transaction, where the bill is
    calls_per_second: float | None
    mean_us: float | None
    p50_us: float | None
    p99_us: float | None
    buckets: list[tuple[float, float, int]]


class ProbedFunction(Calls, kw_only=True):
    name: str
    probe_us: float | None  # by about this much the probe lengthens each call
    roles: dict[Role, Calls]


class Stage(Struct, kw_only=True):
    name: str
    mean_us: float
    p50_us: float
    p99_us: float
    slowest_us: float  # the mean among the slowest 1% of deliveries
    typical_us: float  # in the one delivery at the median
    slow_us: float  # in the one at the 99th percentile


class Journey(Struct, kw_only=True):
    total_us: float | None  # the mean that the clients measured of every delivery, followed or not
    stages: list[Stage]
    followed: int
    unmatched: int


class PassCost(Struct, kw_only=True):
    tps: float
    slowdown: float  # as a fraction of the untraced tps
    noise: float | None  # how far `slowdown` may be off by chance, 19 times in 20
    latency_ms: float | None = None  # of a transaction, while traced

    @property
    def distorts(self) -> bool:
        """Whether times that were taken in this pass should not be read as the untraced server's."""
        return self.slowdown > 0.1


class WindowTime(Struct, kw_only=True):
    name: str  # of its pass
    start: str  # ISO 8601
    end: str


class HostShares(Struct, kw_only=True):
    """Shares of the CPUs' time while a result was timed."""

    cpu_busy: float | None = None
    other_programs: float | None = None
    steal: float | None = None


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
    locks: list[Lock] = []
    functions: list[ProbedFunction] = []
    journey: Journey | None = None
    passes: dict[str, PassCost] = {}
    channels: list[Channel] = []  # of a live server
    listeners: list[Listener] = []
    findings: list[Finding] = []
    warnings: list[Notice] = []
    not_measured: dict[str, str] = {}  # a reading, such as "signals", to the reason
    conditions: Conditions | None = None  # of a scenario's load
    windows: list[WindowTime] = []
    host: HostShares = field(default_factory=HostShares)

    @property
    def cell(self) -> Cell:
        return Cell(scenario=self.scenario, build=self.build, params=self.params)


class MetricRatio(Struct, kw_only=True):
    ratio: float  # other's value over base's
    low: float | None
    high: float | None
    verdict: MetricVerdict


class Comparison(Struct, kw_only=True):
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
    metrics: dict[Metric, MetricRatio] = {}  # those of COSTS that both builds have
    throttled: bool = False  # at a fixed rate the tps says nothing, and its verdict is always `unclear`
    withheld: str | None = None  # why there is no ratio: a build is invalid, the host stayed busy, or the SQL changed

    @property
    def is_about_tps(self) -> bool:
        """Whether it has a row among the verdicts on throughput."""
        return not self.throttled or self.withheld is not None


@dataclass(frozen=True)
class Runs:
    """One build at one step of a sweep. A run is a block."""

    count: int
    tps: Estimate
    least: float
    most: float
    stddev: float | None
    latency_ms: float | None = None
    delivery_p50_us: float | None = None
    delivery_p99_us: float | None = None
    cpu_us: float | None = None


@dataclass(frozen=True)
class Step:
    values: tuple[str, ...]
    """One for each of the sweep's keys."""
    builds: dict[str, Runs]
    comparisons: dict[str, Comparison]
    """With the baseline, by the other build."""


@dataclass(frozen=True)
class Sweep:
    scenario: str
    keys: list[str]
    """The parameters that vary; the one with the most values comes last."""
    builds: list[str]
    """The baseline first."""
    steps: list[Step]
    throttled: bool = False
    """Whether every step ran at a fixed rate."""


class Summary(Struct, kw_only=True, dict=True):
    format: int = FORMAT
    results: list[Result]
    comparisons: list[Comparison]
    warnings: list[Notice] = []  # about the run as a whole
    sweeps: list[Sweep] = []
    scaling: list[Scaling] = []  # lines fitted to ping-pong latency
    live: Live | None = None  # of an attach
    answer: Answer | None = None
    hosts: list[str] = []  # with `--hosts`: the values of the parameter `host`

    @cached_property
    def profiles(self) -> list[CellProfile]:
        """Not a field, so not in the JSON: stacks have files of their own."""
        return []
