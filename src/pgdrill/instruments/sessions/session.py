"""One session of a live server, followed from look to look."""

import contextlib
from dataclasses import dataclass, field

import psutil

from pgdrill.instruments.sessions.activity import IDLE, Row
from pgdrill.instruments.sessions.readings import SessionRecord
from pgdrill.instruments.waits.readings import BLOCKED
from pgdrill.postgres.servers.listener_positions import ListenerPosition
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.runs.schema import SessionId

_LONG_TRANSACTION = 0.5
_MOST_CHANNELS = 8
_SIGNAL_BYTES, _PAGE_BYTES = 128, 8192


@dataclass
class TrackedSession:
    row: Row
    """The latest that the server gave. It gives none for a session that stays idle."""
    name: NameMasker
    listening: bool | None = None
    listens_to: list[str] = field(default_factory=list)
    notifies: list[str] | None = None
    pooler: str | None = None
    """None until somebody has looked."""
    blocked_since: float | None = None
    active: bool = False
    """Whether `record` holds anything that happened."""
    _in_list: bool = False
    _age: float = 0
    _position: int | None = None
    _read: int | None = None

    def __post_init__(self) -> None:
        self.record = SessionRecord(who=self._who(self.row), started=self.row.started)

    def see(self, row: Row, now: float, *, first: bool) -> None:
        """`first` is for a statement that may be older than the watching."""
        record, before, self.row, self.active = self.record, self.row, row, True
        fresh = not first and (row is before or row.statement_started != before.statement_started)
        record.statements += fresh
        if row.application != before.application:
            record.renames += bool(self.listening)
            record.who = self._who(row)
        self._hear(row, fresh)
        if (row.state, row.event) == ("idle", BLOCKED):  # an idle session has only notifications to send
            self.listening = True
        if (row.state, row.event) != ("idle", IDLE):
            event = "idle in transaction" if row.event == IDLE and str(row.state).startswith("idle") else row.event
            record.events[event] = record.events.get(event, 0) + 1

        if self.blocked_since is not None and row.event == BLOCKED and row.xmin != before.xmin:
            record.advances += 1  # it takes a new snapshot for each pass over the queue
        elif self.blocked_since is not None and row.event not in (BLOCKED, "CPU"):
            record.advances += 1
        if row.event != "CPU":  # every signal wakes a blocked listener for a moment
            self.blocked_since = (self.blocked_since or now) if row.event == BLOCKED else None

        record.transactions_ended += (
            self._age >= _LONG_TRANSACTION and row.transaction_started != before.transaction_started
        )
        self._age = now - row.transaction_started if row.transaction_started else 0
        if self.listening:
            record.longest_transaction = max(record.longest_transaction, self._age)

    def place(self, place: ListenerPosition | None) -> None:
        """Where the server's own list has it. None if it is not in that list."""
        if self._in_list and place is None:
            self.record.stopped += 1
            self.active = True
        self.listening = self._in_list = place is not None
        if place is None:
            self.listens_to, self._position = [], None
            return
        # An idle listener of another database is left behind on purpose, and misses nothing.
        held_up = self.row.state != "idle" or self.blocked_since is not None
        self.record.behind_bytes = place.behind_bytes if held_up else 0
        self.record.late_seconds = max(self.record.late_seconds or 0, place.late_seconds if held_up else 0)
        self.record.advances += self.blocked_since is not None and self._position not in (None, place.position)
        self._position = place.position if self.blocked_since is not None else None

    def watch_reads(self, host_pid: int) -> None:
        """A listener that is far behind reads the queue's pages from files, unless it is stuck. Signals read less."""
        before, self._read = self._read, None
        if self.blocked_since is not None and host_pid:
            with contextlib.suppress(psutil.Error, AttributeError):
                counters = psutil.Process(host_pid).io_counters()
                self._read = counters.read_chars - _SIGNAL_BYTES * counters.read_count
                self.record.advances += before is not None and self._read - before >= _PAGE_BYTES // 2

    @property
    def stuck_event(self) -> str:
        """An idle listener that a signal has just woken is still blocked. One that runs a statement is not."""
        return BLOCKED if self.blocked_since is not None and self.row.state == "idle" else self.row.event

    def stuck_seconds(self, now: float) -> float:
        return max(now - (self.row.transaction_started or now), now - (self.blocked_since or now))

    def take(self) -> SessionRecord:
        """What was seen since the last call."""
        record, self.record = self.record, SessionRecord(who=self.record.who, started=self.record.started)
        record.listening, record.listens_to, record.notifies = self.listening, self.listens_to, self.notifies
        record.pooler, self.active = self.pooler or "", False
        return record

    def _hear(self, row: Row, fresh: bool) -> None:
        verb, channel = row.said()
        named = [self.name(channel)] if channel else []
        self.record.listens += fresh and verb == "listen"
        self.record.unlistens += fresh and verb == "unlisten"
        if verb == "notify":
            self.notifies = _with(self.notifies or [], named)
        elif verb == "listen" and row.state == "idle":  # until it commits, it has no effect
            self.listening, self.listens_to = True, _with(self.listens_to, named)
        elif verb == "unlisten" and row.state == "idle":
            self.listens_to = [one for one in self.listens_to if named and one not in named]
            self.listening = bool(self.listens_to) or None

    def _who(self, row: Row) -> SessionId:
        return SessionId(
            pid=row.pid,
            application=self.name(row.application or ""),
            user=self.name(row.user or ""),
            database=self.name(row.database or ""),
            client=row.client if row.client == "local" else self.name(row.client),
        )


def _with(channels: list[str], more: list[str]) -> list[str]:
    return list(dict.fromkeys([*channels, *more]))[-_MOST_CHANNELS:]
