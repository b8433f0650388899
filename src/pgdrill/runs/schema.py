"""What a run folder holds. docs/output.md describes the files.

These types, and those in each instrument's readings.py, are a released format. A new field needs a default;
any other change needs a new FORMAT and a migration. Counts are totals over a slice or a capture.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import replace

FORMAT = 1

Role = Literal["notifier", "listener", "other"]
ROLES: tuple[Role, ...] = ("notifier", "listener", "other")
Transport = Literal["socket", "tcp", "tls"]  # how clients connect: by a Unix socket, or over loopback
HOST = "host"  # the parameter that names a cell's machine, in a run on many hosts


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
    capacity: float  # `seconds` times the number of CPUs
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
    tls: bool | None = None  # whether it can accept TLS connections
    options: list[str] = []  # `--with`, `--cflags`, `--configure` and `--meson`, as pgdrill compiled it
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
    host: Host | None = None  # None until the host has answered
    tools: dict[str, str] = {}
    builds: list[BuildInfo] = []
    warnings: list[Notice] = []
    complete: bool = False
    failure: str | None = None
    load_seconds: float = 0


class TwinCheck(Struct, frozen=True):
    quantity: str  # a field of LoadFigures
    server: float
    twin: float | None
    agrees: bool | None  # None if the twin's figure was not measured


class LoadFigures(Struct, kw_only=True, frozen=True):
    """What both an attach and a trial of its twin measure. Costs are for one commit that notifies."""

    commits_per_second: float | None
    cpu_us: float | None  # of the sessions that notify or listen
    deliveries: float | None
    hold_us: float | None  # of the commit lock
    flush_us: float | None
    queue_share: float | None  # of the samples, in which a session waited for the commit lock
    busy_writers: float | None  # on average
    cpus: float | None  # that other work left free


class Rehearsal(Struct, kw_only=True, frozen=True):
    """What makes a run a rehearsal: how its scenario compared with the server, before any fix was measured."""

    checks: list[TwinCheck]
    differences: list[str]  # sentences on those that no figure shows
    is_saturated: bool  # whether the server's rate was near the twin's ceiling
    writers: int
    gives_up: dict[str, str]  # by the name of a fix's build
    not_tried: dict[str, str]  # why each other fix does not apply

    @property
    def agrees(self) -> bool:
        return not self.differences and all(check.agrees is not False for check in self.checks)


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    kind: Literal["collect", "attach"]
    pgdrill: str
    started: str  # ISO 8601, UTC
    command: list[str]  # repeats the run; it holds no password
    options: list[str] = []  # of `collect`, without its scenarios, builds, source, seed and folder
    folder: str = ""  # the working directory in which `collect` was started
    host: Host
    tools: dict[str, str] = {}  # versions, by name
    builds: list[BuildInfo] = []  # the first is the baseline
    scenarios: list[ScenarioInfo] = []
    passes: list[str] = []
    settings: dict[str, str] = {}  # of the server
    cluster_id: str | None = None  # of a live server: a hash of its system identifier
    rehearsal: Rehearsal | None = None
    plain_settings: list[str] = []  # the names of the server's and builds' settings that are numbers, booleans or enums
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
    parts: list[Part] = []  # With `--hosts`, `host` is the controlling machine, and `builds` are the first part's.


# The load


class Cell(Struct, kw_only=True):
    """What was measured: one scenario, with its parameters, on one build."""

    scenario: str
    build: str
    params: dict[str, str] = {}


class Histogram(Struct):
    """Durations, as (from, up to, count) in microseconds. Empty buckets are left out."""

    buckets: list[tuple[float, float, int]]
    total_us: float | None = None  # the exact sum, where the tool gives one


class TransactionTimes(Struct):
    """How long one server's transactions took in the untraced turns of a block."""

    latency: Histogram  # In steady turns this leaves out those that began just before a pause.
    longest_us: float  # of all of them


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
    received_at_end: int  # by the time that the load ended
    drain_seconds: float
    transactions: int | None = None  # of the command that sent these, in its turns and between them
    lost: int | None = None  # If `expected` is None, only the certain losses are counted.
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
    client_cpu_seconds: float | None = None  # of the measured command, the listening client and any standby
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
    server_cpus: int | None = None  # how many CPUs the server's processes could run on
    transport: Transport = "socket"
    standby: Literal["none", "async", "sync"] = "none"


class Overhead(Struct, kw_only=True):
    """One server's load with a window's tracers attached, and without them in the same block."""

    traced: Load
    untraced: Load


class SessionId(Struct, kw_only=True, frozen=True):
    """A session of a live server. The names are other people's text, or hashes of it."""

    pid: int  # as SQL has it, which in a container is not the host's
    application: str = ""
    user: str = ""
    database: str = ""
    client: str = ""  # an address, or "local"
    port: int | None = None  # the client's, over TCP
    program: str = ""  # the client's name, if it runs on the server's host and sets no application name

    def as_application(self) -> "SessionId":
        """Return what the sessions of one application have in common."""
        return replace(self, pid=0, port=None)

    @property
    def label(self) -> str:
        """A short name for the application, or "" for the server's own workers."""
        return self.application or self.program or (f"user {self.user}" if self.user else "")


# Readings


Limit = tuple[str, float, float]  # a quantity's name, its value, and the most that it can be


@dataclass(frozen=True)
class Extent:
    """Upper bounds on the size of a window. A reading's limits follow from them."""

    seconds: float
    processes: int
    cpus: int


class Reading(Struct, tag_field="reading"):
    """What a recorder found in one window. Each instrument defines its subclasses, with a `tag` that names them."""

    is_cross_check: ClassVar[bool] = False  # If so, its window is too brief and disturbed to give any other figure.

    @classmethod
    def tag(cls) -> str:
        return str(cls.__struct_config__.tag)

    def limits(self, extent: Extent) -> Iterable[Limit]:
        """Return the limits that physics sets on this reading. Keep them wide, so that no true reading is refused."""
        return ()

    def event_count(self) -> int:
        """Return how many events were counted. The speed of the CPUs limits that number."""
        return 0

    def contradiction(self, capture: "Capture") -> str | None:
        """Say what else in the same window shows that this reading is wrong."""
        return None

    def check_files(self, locate: Callable[[str], Path]) -> None:
        """Raise OSError if a file that this reading names is missing from the run folder."""

    def move_files(self, folder: str) -> None:
        """Note that the files which this reading names have moved into a folder within the run."""


AnyReading = TypeVar("AnyReading", bound=Reading)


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
    transaction_times: TransactionTimes | None = None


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
    block: int | None = None  # the number of the block whose servers were traced
    conditions: Conditions | None = None  # of a scenario's load
    overhead: Overhead | None = None

    def readings_of(self, kind: type[AnyReading]) -> list[AnyReading]:
        return [reading for reading in self.readings if isinstance(reading, kind)]


Measurement = Block | Capture
