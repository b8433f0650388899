"""What a run folder holds. docs/run-folder.md describes the files.

These types are a released format. A new field needs a default; any other change needs a new FORMAT and a
migration. Counts are totals over a slice or a capture: dividing them is the job of analysis.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

FORMAT = 1

Role = Literal["notifier", "listener", "other"]
ROLES: tuple[Role, ...] = ("notifier", "listener", "other")

Cause = Literal["notify", "lock_handoff", "self", "other"]
CAUSES: tuple[Cause, ...] = ("notify", "lock_handoff", "self", "other")

TRACED_PASSES = ("profile", "signals", "syscalls", "waits", "locks", "journey")
PASSES = ("timing", *TRACED_PASSES)
FUNCTIONS_PASS = "functions"
"""It is asked for by `--probe`."""

HOST = "host"

UNNAMED_LOCK = "tranche "
"""With its number, the name of an LWLock whose own name could not be read."""

STAGES = (
    "reaching the commit",
    "waiting for the commit lock",
    "writing the queue",
    "committing",
    "the signal loop",
    "waiting for a CPU",
    "reading the queue",
    "sending",
    "the client's read",
)
"""Of a notification's journey. The first and the last take the times of pgdrill's own clients."""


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
    smt: bool | None = None  # whether two CPUs share a core; these three are None where the kernel does not tell
    boost: bool | None = None
    governor: str | None = None


class HostUsage(Struct, kw_only=True):
    """CPU seconds of the host over a span of time, on the CPUs that pgdrill may use."""

    seconds: float  # the span's length
    capacity: float  # that, times the number of CPUs
    busy: float  # used by anything on the host
    other_programs: float  # the part of `busy` that pgdrill did not start
    steal: float  # for which the hypervisor ran something else
    kept_waiting: float = 0  # for which the other programs that could be seen were waiting for a CPU
    programs: list[str] = []  # the names of the busiest other programs that could be seen


class Patch(Struct, frozen=True):
    name: str
    sha256: str


class KeptFile(Struct, frozen=True):
    """A script, some SQL or a patch, as it was when the run used it."""

    name: str  # as a script would name it: from $HERE, from $SQL, from the working directory, or from the root
    path: str  # where it was
    sha256: str
    copy: str  # from the run folder; empty for a suspicious file, a sourced script, or SQL that did not run
    suspicion: str = ""  # why it looks as if it holds a credential

    @property
    def is_shell_script(self) -> bool:
        return self.name.endswith((".sh", ".bash"))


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
    settings: dict[str, str] = {}  # of its servers alone
    origin: str = ""  # what `--build` takes to get its source again: release:VERSION, git:COMMIT or a prefix
    files: list[KeptFile] = []  # its patches
    excerpts: str | None = None  # a JSON file of the source lines near those in its profiles, by file and number


class ScenarioInfo(Struct, kw_only=True):
    name: str
    description: str = ""
    sha256: str = ""
    files: list[KeptFile] = []  # the script, and then what it reads


class Part(Struct, kw_only=True):
    """What one host measures of a run on many. Its cells have its name as the parameter `host`."""

    name: str
    scenarios: list[str]
    folder: str  # from the run folder: a run folder of its own
    host: Host | None = None  # until it has answered
    tools: dict[str, str] = {}
    builds: list[BuildInfo] = []
    warnings: list[Notice] = []
    complete: bool = False
    failure: str | None = None
    load_seconds: float = 0


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    kind: Literal["collect", "attach"]
    pgdrill: str
    started: str  # ISO 8601, UTC
    command: list[str]  # repeats the run; it holds no password
    options: list[str] = []  # of a collect, less its scenarios, builds, source, seed and folder
    folder: str = ""  # in which a collect was started
    host: Host
    tools: dict[str, str] = {}  # versions, by name
    builds: list[BuildInfo] = []  # the first is the baseline
    scenarios: list[ScenarioInfo] = []
    passes: list[str] = []
    settings: dict[str, str] = {}  # of the server
    plain_settings: list[str] = []  # of those and the builds' own, the ones that are numbers, booleans or enums
    seed: int | None = None
    own_clients: bool = False  # whether each build was loaded by its own pgbench and libpq
    allow_busy: bool = False  # whether verdicts may rest on blocks in which the host was busy
    usage: HostUsage | None = None  # summed over the timing blocks
    plan: str = ""  # a digest of everything that `--resume` must not change
    measurements: list[str] = []  # finished files in measurements/, in order
    warnings: list[Notice] = []
    complete: bool = False
    failure: str | None = None
    wall_seconds: float = 0
    load_seconds: float = 0
    parts: list[Part] = []  # with `--hosts`. `host` is then the machine that led them, and `builds` are the first's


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


class GroupDelivery(Struct, kw_only=True):
    name: str  # empty for listeners that were given none
    listeners: int
    expected: int | None
    received: int
    lost: int | None
    duplicated: int | None
    latency: Histogram | None


class Delivery(Struct, kw_only=True):
    expected: int | None  # None when transactions differ in what they send
    received: int
    received_at_end: int  # when the load ended
    drain_seconds: float
    transactions: int | None = None  # of the command that sent these, in its turns and between them
    lost: int | None = None  # without `expected`, those that are certain
    duplicated: int | None = None
    ordering: Ordering | None = None
    latency: Histogram | None = None  # from the start of the sender's transaction to receipt
    groups: list[GroupDelivery] = []
    warnings: list[Notice] = []


class Load(Struct, kw_only=True):
    """What the server did during its turns of a block, a slice, or a window."""

    seconds: Annotated[float, Meta(ge=0)]
    transactions: int | None
    failed_transactions: int = 0
    notifications: float | None  # None when they could not be counted
    estimated: bool = False  # whether `notifications` is an estimate
    clients: int | None = None
    listeners: int | None = None
    clients_listen: bool = False  # whether the measured command's own sessions run LISTEN
    drain_interval: float = 0  # the longest that a listener went without reading, by design
    latency_ms: float | None = None  # the mean
    round_trips: Histogram | None = None  # from the ping-pong client
    delivery: Delivery | None = None
    cpu_seconds: float | None = None  # of every server process
    client_busy: float | None = None  # of one core: the listening client, or a mean thread of the command
    page_faults: int | None = None  # minor ones, of the measured command's backends
    wal_bytes_each: float | None = None  # for a transaction, over the whole of a steady load


class Conditions(Struct, kw_only=True, frozen=True):
    """How a scenario's load was run."""

    method: Literal["steady", "restarted"] = "restarted"  # one pgbench that is paused, or a new command for each turn
    reason: str = ""  # why the load could not take short steady turns
    long_turns: bool = False  # whether a steady load had one turn in a block, because its waits span pauses
    throttled: bool = False  # whether it ran at a fixed rate
    pin: Literal["none", "apart", "fixed"] = "none"
    placement: str = "wherever the scheduler put them"  # where the processes ran, for people


class Overhead(Struct, kw_only=True):
    """Turns of one server with a window's tracers, and its turns without them in the same block."""

    traced: Load
    untraced: Load


# What collectors read


class Stacks(Struct, kw_only=True, tag_field="reading"):
    path: str  # of folded stacks, from the run folder: `role;root;...;leaf NANOSECONDS`


class CpuProfile(Stacks, kw_only=True, tag="cpu-profile"):
    samples: int
    lost_samples: int
    sampled_seconds: float
    cpu_seconds: float | None  # by the scheduler's own account, over the same window
    lines: str | None = None  # the same stacks, with `@FILE:LINE` after each function that has debug information


class OffCpuProfile(Stacks, kw_only=True, tag="off-cpu-profile"):
    asleep_seconds: float | None = None  # the sum of its stacks


class SignalCount(Struct, kw_only=True):
    role: Role
    signal: str  # such as "SIGUSR1"
    count: int
    cause: Cause | None = None  # for kills only


class Signals(Struct, kw_only=True, tag_field="reading", tag="signals"):
    kills: list[SignalCount]  # by the sender's role
    delivered: list[SignalCount]  # by the receiver's role
    coalesced: list[SignalCount]  # the same signal was already pending; by the receiver's role
    handoffs_seen: bool = True  # otherwise those to hand a lock over are among the `other` kills
    commit_lock_handoffs: int | None = None  # those of the `lock_handoff` kills that were for the commit lock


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


class LockTime(Struct):
    """Seconds of a window, and of what the commit lock did in it. Each is measured by itself."""

    window: float
    held: float
    handing_on: float
    idle: float


class CommitLock(Struct, kw_only=True, tag_field="reading", tag="commit-lock"):
    wait: Histogram
    hold: Histogram
    handoff: Histogram | None = None  # from a release until the next holder, which was waiting, runs
    time: LockTime | None = None


class LockUse(Struct):
    name: str
    role: Role
    caller: str
    acquires: int
    waits: int  # that slept
    wait_ns: int
    hold_ns: int


class LWLocks(Struct, kw_only=True, tag_field="reading", tag="lwlocks"):
    uses: list[LockUse]


class FunctionCalls(Struct, kw_only=True, tag_field="reading", tag="function"):
    name: str
    calls: dict[Role, int]
    times: dict[Role, Histogram]
    probe_us: float | None  # the time that the probe gives an empty function


class Trip(Struct, array_like=True):
    """One notification's way to one listener."""

    xid: int
    sender: int
    listener: int
    times: list[float]  # microseconds of Unix time: the start, and the end of each stage


class Journeys(Struct, kw_only=True, tag_field="reading", tag="journey"):
    stages: dict[str, Histogram]
    slowest: list[float]  # microseconds by stage: the mean of the slowest 1%
    typical: list[float]  # the one at the median
    slow: list[float]  # the one at the 99th percentile
    unmatched: int
    measured: Histogram | None  # by the clients, of every delivery in the same span
    stretch: list[Trip]


class RunQueue(Struct, kw_only=True, tag_field="reading", tag="run-queue"):
    delay: Histogram
    bcc_delay: Histogram | None = None  # runqlat's, if it ran: it sees only what the server's own processes cause


class Counts(Struct, kw_only=True, tag_field="reading", tag="counts"):
    """Events of any other kind. They get a row of the bill."""

    name: str
    by_role: dict[Role, int]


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
    next_xid: int | None = None
    aborted_xids: float | None = None  # since the first look, estimated from a sample of each look's new ones
    queue_reads: int | None = None  # of its pages, ever: every commit that notifies makes one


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


class SessionId(Struct, kw_only=True, frozen=True):
    """A session of a live server. The names are other people's text, or hashes of it."""

    pid: int  # as SQL has it, which in a container is not the host's
    application: str = ""
    user: str = ""
    database: str = ""
    client: str = ""  # an address, or "local"


class SessionRecord(Struct, kw_only=True, omit_defaults=True):
    """What the looks of one window saw of a session. Counts are of looks, so rates from them are lower bounds."""

    who: SessionId
    started: float  # Unix time
    listening: bool | None = None  # None when that could not be observed
    listens_to: list[str] = []  # channels that a statement was seen to name
    notifies: list[str] | None = None  # the same; empty for a NOTIFY whose channel could not be read
    events: dict[str, int] = {}  # other than waiting for its next statement
    lock_waits: int = 0
    lock_holds: int = 0  # while others waited
    statements: int = 0
    listens: int = 0
    unlistens: int = 0
    stopped: int = 0  # times that it had left the server's list of listeners
    renames: int = 0  # of its application, while it listened
    pooler: str = ""  # the local program at the other end of its socket
    longest_transaction: float = 0  # seconds, while it listened
    transactions_ended: int = 0  # long ones
    advances: int = 0  # signs of progress after it was blocked on its client
    late_seconds: float | None = None  # the greatest age of its place in the queue
    behind_bytes: int | None = None  # at the last look


class Sessions(Struct, kw_only=True, tag_field="reading", tag="sessions"):
    """Those that listened, or did anything."""

    sessions: list[SessionRecord]
    looks: int
    all_listeners_known: bool = False
    most_listeners: list[int] | None = None  # their pids, at the last look that saw the most at once
    queued_bytes: int | None = None  # how far the queue's head moved


class ChannelCount(Struct, array_like=True):
    pid: int  # 0 for a session that had gone before it could be looked at
    channel: str
    count: int


class Traffic(Struct, kw_only=True, tag_field="reading", tag="traffic"):
    """Calls of NOTIFY and LISTEN. Keys that are numbers are pids."""

    sent: list[ChannelCount]
    payload_bytes: dict[str, float]  # the mean, by channel
    commits: dict[int, int]  # that notified
    largest: dict[int, int]  # calls in one transaction
    listens: dict[int, int]
    relistens: dict[int, int] | None = None  # those that were the first after an UNLISTEN
    cleared: list[int] = []  # ran UNLISTEN *


class Deliveries(Struct, kw_only=True, tag_field="reading", tag="deliveries"):
    by_channel: dict[str, int]
    by_listener: dict[int, int]
    channels: dict[int, list[str]]  # some of each listener's


Reading = (
    CpuProfile
    | OffCpuProfile
    | Signals
    | Syscalls
    | SyscallCheck
    | ContextSwitches
    | Wakeups
    | CommitLock
    | LWLocks
    | FunctionCalls
    | Journeys
    | RunQueue
    | WaitEvents
    | StuckSessions
    | Counts
    | Sessions
    | Traffic
    | Deliveries
)


# Measurements: one file each


class Slices(Struct, kw_only=True):
    """One server's untraced load within a block: each restarted slice, or all steady turns as one."""

    cell: Cell
    slices: list[Load]
    connect_only: Load | None = None  # one transaction a client: what connecting and leaving add to a slice
    settings: dict[str, str] = {}
    warnings: list[Notice] = []
    conditions: Conditions = Conditions()
    start: float | None = None  # Unix time
    end: float | None = None
    usage: HostUsage | None = None  # while all the builds took their turns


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
    start: float | None = None  # Unix time
    end: float | None = None
    block: int | None = None  # whose servers it was taken of
    conditions: Conditions | None = None  # of a scenario's load
    overhead: Overhead | None = None


Measurement = Block | Capture
