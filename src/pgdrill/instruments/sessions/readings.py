"""What a run folder stores of a live server's sessions."""

from msgspec import Struct, field

from pgdrill.runs.schema import Reading, SessionId


class StuckSession(Struct, kw_only=True):
    pid: int
    state: str  # such as "idle in transaction"
    event: str
    seconds: float  # for how long it has been so
    listening: bool | None  # None when that could not be observed


class StuckSessions(Reading, kw_only=True, tag="stuck-sessions"):
    """Sessions that could not read the queue throughout a window: in a transaction, or blocked on the client."""

    sessions: list[StuckSession]


class SessionRecord(Struct, kw_only=True, omit_defaults=True):
    """What one window's samples saw of a session. Counts are of samples, so rates from them are lower bounds."""

    who: SessionId
    started: float  # Unix time
    listening: bool | None = None  # None when that could not be observed
    listens_to: list[str] = []  # some channels, from its backend's memory or from its statements
    channel_count: int | None = None  # how many it has, if its backend's memory could be read
    began: list[float] = []  # the Unix times at which it began to listen, as near as samples tell
    ended: list[float] = []  # those at which it ceased to, or left
    notifies: list[str] | None = None  # the channels that its statements named; empty if none could be read
    events: dict[str, int] = {}  # other than waiting for its next statement
    lock_waits: int = 0
    lock_holds: int = 0  # while others waited
    statements: int = 0
    statement_ages: float = 0  # the seconds since each of those began, summed; only while it listened
    claims: int = 0  # those that had SKIP LOCKED
    listens: int = 0
    unlistens: int = 0
    stopped: int = 0  # times that it had left the server's list of listeners
    renames: int = 0  # of its application, while it listened
    pooler: str = ""  # the local program at the other end of its socket
    longest_transaction: float = 0  # seconds, while it listened
    transactions_ended: int = 0  # long ones
    advances: int = 0  # signs of progress after it was blocked on its client
    late_seconds: float | None = None  # the greatest age of its place in the queue
    behind_bytes: int | None = None  # at the last sample

    @property
    def listened_until(self) -> float | None:
        """When it ceased to listen, unless it began again."""
        return self.ended[-1] if self.ended and self.ended[-1] > max(self.began, default=0) else None


class StatementCount(Struct, kw_only=True, omit_defaults=True):
    """How often one window's samples found a statement active, summed over an application's sessions."""

    who: SessionId  # with pid 0
    query_id: str | None  # a signed number of 64 bits; None unless compute_query_id is on
    command: str  # its first keyword, if that is a well-known one
    samples: int = 0
    running: int = 0  # those in which it was on a CPU, or waited for one
    running_long: int = 0  # those of `running` in which it had begun 20 ms before, or earlier


class Sessions(Reading, kw_only=True, tag="sessions"):
    """The sessions that listened, or did anything."""

    sessions: list[SessionRecord]
    looks: int  # the number of samples
    all_listeners_known: bool = False
    most_listeners: list[int] | None = None  # their pids, at the last sample that saw the most at once
    queued_bytes: int | None = None  # how far the queue's head moved
    statements: list[StatementCount] = field(default_factory=list)
    departed: list[SessionRecord] = field(default_factory=list)  # listeners that left earlier, and were not replaced
