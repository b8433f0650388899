"""The results that a benchmark and a live server have in common. Their fields are the keys of the JSON.

None is a number that was not measured; `Result.not_measured` says why.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar, cast

from msgspec import Struct, field

from pgdrill.instruments.evidence import Evidence, Unit
from pgdrill.runs.names import workload_label
from pgdrill.runs.schema import Cell, Notice, Role, SessionId

T = TypeVar("T")
Severity = Literal["info", "warning", "critical"]
SourceKind = Literal["trigger", "rule", "function", "statement"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")
MINOR_WARNINGS = ("tracing-slowdown", "young-backends", "blocks-left-out")  # These cast no doubt on the main numbers.


class Source(Struct, kw_only=True, frozen=True):
    """What sends the notifications. Tables and functions outside the schema `public` have their schema's name too."""

    kind: SourceKind
    name: str  # of a statement, its shape without literals
    table: str = ""  # of a trigger or a rule
    function: str = ""  # of a trigger
    database: str = ""


class Finding(Struct, kw_only=True):
    id: str
    text: str  # the evidence, and then the fix
    severity: Severity
    start: str | None = None  # ISO 8601; on a live server
    end: str | None = None
    sessions: list[SessionId] = []  # those that cause the problem
    channels: list[str] = []
    fix: str = ""
    amplifies: str | None = None  # the id of the finding that causes this one
    programs: list[str] = []  # the names of the other programs on the host that cause the problem
    sources: list[Source] = []
    sql: list[str] = []  # for the user to run, one at a time. Each begins with a comment that says what it is for.

    @property
    def problem(self) -> str:
        return self.text.removesuffix(self.fix).rstrip()


class Estimate(Struct, frozen=True):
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
    counts: dict[str, float | None] = {}  # the readings of type Counts, by name


class Bill(Struct, kw_only=True):
    unit: Unit  # "transaction" where the load sends no notification
    total: RoleCosts
    roles: dict[Role, RoleCosts]
    wal_bytes: float | None = None  # in steady turns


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


@dataclass(frozen=True)
class ResultPart(Generic[T]):
    """Something that an instrument derives from its readings, and the key that it has in the JSON of a result."""

    key: str
    derive: Callable[[Evidence], T]


class Result(Struct, kw_only=True):
    """The figures of one scenario on one build, or of a live server."""

    shows_rates: ClassVar[bool] = False  # whether tables add counts a second, which say little of an unthrottled load
    scenario: str
    build: str
    params: dict[str, str]
    tps: Estimate = field(default_factory=Estimate)
    notifications_per_second: float | None = None
    notifications_per_transaction: float | None = None
    per_notify: Costs = field(default_factory=Costs)
    kill_by_cause: KillCauses = field(default_factory=KillCauses)
    bill: Bill | None = None
    parts: dict[str, Any] = {}  # what the instruments derived, by key; the JSON has these among the other fields
    passes: dict[str, PassCost] = {}  # what tracing cost the load, where that can be measured
    findings: list[Finding] = []
    warnings: list[Notice] = []
    not_measured: dict[str, str] = {}  # the reason for each missing reading, such as "signals"
    windows: list[WindowTime] = []

    def part(self, part: ResultPart[T]) -> T:
        return cast(T, self.parts[part.key])

    @property
    def cell(self) -> Cell:
        return Cell(scenario=self.scenario, build=self.build, params=self.params)

    @property
    def workload(self) -> str:
        return workload_label(self.scenario, self.params)

    @property
    def unit(self) -> Unit:
        """The unit of work that costs are shown for."""
        return "NOTIFY"

    @property
    def unit_costs(self) -> Costs:
        return self.bill.total.costs if self.bill and self.unit == "transaction" else self.per_notify

    @property
    def is_doubtful(self) -> bool:
        return any(notice.id not in MINOR_WARNINGS for notice in self.warnings)
