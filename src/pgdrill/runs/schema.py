"""What a run folder holds. docs/run-folder.md describes the files.

These types are a released format. A new field needs a default; any other change needs a new FORMAT and a
migration. Counts are totals over a slice or a capture: dividing them is the job of analysis.
"""

from typing import Literal

from msgspec import Struct

FORMAT = 1

Role = Literal["notifier", "listener", "other"]
ROLES: tuple[Role, ...] = ("notifier", "listener", "other")

Cause = Literal["notify", "lock_handoff", "self", "other"]
CAUSES: tuple[Cause, ...] = ("notify", "lock_handoff", "self", "other")

TRACED_PASSES = ("profile", "signals", "syscalls", "waits")
PASSES = ("timing", *TRACED_PASSES)


class Notice(Struct, frozen=True):
    """A warning or a finding: a stable id for programs, and sentences for people."""

    id: str
    text: str


# The manifest


class Host(Struct, kw_only=True):
    id: str  # a hash that tells machines apart without naming them
    os: str
    kernel: str
    arch: str
    cpu: str
    cpus: int
    memory_bytes: int


class Patch(Struct, frozen=True):
    name: str
    sha256: str


class BuildInfo(Struct, kw_only=True):
    name: str
    version: str  # such as "15.18"
    major: int
    source: str  # where it came from, for people
    patches: list[Patch] = []
    arch: str | None = None
    compiler: str | None = None
    flags: str | None = None
    assertions: bool | None = None
    build_id: str | None = None


class ScenarioInfo(Struct, kw_only=True):
    name: str
    description: str = ""
    sha256: str = ""


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    kind: Literal["collect", "attach"]
    pgdrill: str
    started: str  # ISO 8601, UTC
    command: list[str]  # repeats the run; it holds no password
    host: Host
    tools: dict[str, str] = {}  # versions, by name
    builds: list[BuildInfo] = []  # the first is the baseline
    scenarios: list[ScenarioInfo] = []
    passes: list[str] = []
    settings: dict[str, str] = {}  # of the server
    seed: int | None = None
    plan: str = ""  # a digest of everything that `--resume` must not change
    measurements: list[str] = []  # finished files in measurements/, in order
    warnings: list[Notice] = []
    complete: bool = False
    failure: str | None = None
    wall_seconds: float = 0
    load_seconds: float = 0


# The load


class Cell(Struct, kw_only=True):
    """What a measurement is of."""

    scenario: str
    build: str
    params: dict[str, str] = {}


class Histogram(Struct):
    """Durations, as (from, up to, count) in microseconds. Empty buckets are left out."""

    buckets: list[tuple[float, float, int]]
    total_us: float | None = None  # the exact sum, where the tool gives one


class Ordering(Struct, kw_only=True):
    """Each receipt, checked against its transaction's commit timestamp."""

    receipts: int
    lost: int | None
    duplicated: int
    out_of_order: int
    latency: Histogram  # from commit to receipt


class Delivery(Struct, kw_only=True):
    expected: int | None  # None when transactions differ in what they send
    received: int
    received_at_end: int  # when the load ended
    drain_seconds: float
    lost: int | None = None
    duplicated: int | None = None
    ordering: Ordering | None = None


class Load(Struct, kw_only=True):
    """What the server did during one slice, or one window of an attach."""

    seconds: float
    transactions: int | None
    failed_transactions: int = 0
    notifications: float | None  # None when they could not be counted
    estimated: bool = False  # whether `notifications` is an estimate
    clients: int | None = None
    listeners: int | None = None
    drain_interval: float = 0  # the longest that a listener went without reading, by design
    latency_ms: float | None = None  # the mean
    round_trips: Histogram | None = None  # from the ping-pong client
    delivery: Delivery | None = None
    cpu_seconds: float | None = None  # of every server process
    client_busy: float | None = None  # of one core: the listening client, or a mean thread of the command
    page_faults: int | None = None  # minor ones, of the backends that left during it


# What collectors read


class Stacks(Struct, kw_only=True, tag_field="reading"):
    path: str  # of folded stacks, from the run folder: `role;root;...;leaf NANOSECONDS`


class CpuProfile(Stacks, kw_only=True, tag="cpu-profile"):
    samples: int
    lost_samples: int
    sampled_seconds: float
    cpu_seconds: float | None  # by the scheduler's own account, over the same window


class OffCpuProfile(Stacks, kw_only=True, tag="off-cpu-profile"):
    pass


class SignalCount(Struct, kw_only=True):
    role: Role
    signal: str  # such as "SIGUSR1"
    count: int
    cause: Cause | None = None  # for kills only


class Signals(Struct, kw_only=True, tag_field="reading", tag="signals"):
    kills: list[SignalCount]  # by the sender's role
    delivered: list[SignalCount]  # by the receiver's role
    coalesced: list[SignalCount]  # the same signal was already pending; by the receiver's role


class Syscalls(Struct, kw_only=True, tag_field="reading", tag="syscalls"):
    calls: dict[Role, dict[str, int]]
    connection_calls: int = 0  # made while a backend started or exited, and left out of `calls`


class SyscallCheck(Struct, kw_only=True, tag_field="reading", tag="syscount"):
    """Every syscall of one brief window, less rt_sigreturn, counted twice."""

    pgdrill: int
    bcc: int


class ContextSwitches(Struct, kw_only=True, tag_field="reading", tag="context-switches"):
    voluntary: dict[Role, int]
    forced: dict[Role, int]


class Wakeups(Struct, kw_only=True, tag_field="reading", tag="wakeups"):
    """Times that a signalled listener looked at the queue."""

    total: int
    wasted: int  # it had nothing to deliver


class CommitLock(Struct, kw_only=True, tag_field="reading", tag="commit-lock"):
    wait: Histogram
    hold: Histogram


class RunQueue(Struct, kw_only=True, tag_field="reading", tag="run-queue"):
    delay: Histogram
    bcc_delay: Histogram | None = None  # runqlat's, if it ran: it sees only what the server's own processes cause


class WaitCount(Struct, kw_only=True):
    role: Role
    event: str  # "Lock/object", "IO/WALSync", or "CPU" when not waiting
    sessions: int


class WaitSample(Struct, kw_only=True):
    """One look at pg_stat_activity and pg_locks."""

    at: float  # Unix time
    events: list[WaitCount]
    lock_waiters: int  # sessions waiting for the commit lock
    lock_holder: int | None = None  # its pid
    lock_holder_event: str | None = None
    queue_usage: float | None = None  # a fraction


class WaitEvents(Struct, kw_only=True, tag_field="reading", tag="wait-events"):
    samples: list[WaitSample]


class StuckSession(Struct, kw_only=True):
    pid: int
    state: str  # such as "idle in transaction"
    event: str
    seconds: float  # for how long it has been so
    listening: bool | None  # None when that could not be observed


class StuckSessions(Struct, kw_only=True, tag_field="reading", tag="stuck-sessions"):
    """Sessions that could not read the queue throughout a window: in a transaction, or blocked on the client."""

    sessions: list[StuckSession]


Reading = (
    CpuProfile
    | OffCpuProfile
    | Signals
    | Syscalls
    | SyscallCheck
    | ContextSwitches
    | Wakeups
    | CommitLock
    | RunQueue
    | WaitEvents
    | StuckSessions
)


# Measurements: one file each


class Slices(Struct, kw_only=True):
    """One server's untraced slices within a block."""

    cell: Cell
    slices: list[Load]
    connect_only: Load | None = None  # one transaction a client: what connecting and leaving add to a slice
    settings: dict[str, str] = {}
    warnings: list[Notice] = []


class Block(Struct, kw_only=True, tag_field="measurement", tag="block"):
    """Fresh servers of every build, loaded in turn. This is the unit of the statistics."""

    number: int
    sides: list[Slices]


class Capture(Struct, kw_only=True, tag_field="measurement", tag="capture"):
    """One traced window. A pass may take several, each with the load to divide its readings by."""

    cell: Cell
    pass_name: str
    load: Load | None  # None when nothing could be recorded
    readings: list[Reading] = []
    warnings: list[Notice] = []
    not_measured: dict[str, str] = {}  # a reading's tag, to the reason and the fix


Measurement = Block | Capture
