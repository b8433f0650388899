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
    behind_bytes: int | None = None  # at the last sample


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
