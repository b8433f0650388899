"""One session of a live server, followed from sample to sample."""

import contextlib
from dataclasses import dataclass, field

import psutil
from msgspec.structs import replace

from pgdrill.instruments.sessions.activity import IDLE, Row
from pgdrill.instruments.sessions.readings import SessionRecord, StuckSession
from pgdrill.instruments.waits.readings import BLOCKED
from pgdrill.postgres.servers.listened_channels import Channels
from pgdrill.postgres.servers.listener_positions import ListenerPosition
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.runs.schema import Role, SessionId

_LONG_TRANSACTION_SECONDS = 0.5
_MAX_CHANNELS = 8
_SIGNAL_BYTES, _PAGE_BYTES = 128, 8192


@dataclass
class TrackedSession:
    row: Row  # The latest that the server gave. It gives none for a session that stays idle.
    mask: NameMasker
    listening: bool | None = None
    listens_to: list[str] = field(default_factory=list)
    channel_count: int | None = None  # None unless `listens_to` was read from its backend's memory
    channels_read_at: float = 0
    may_have_new_channels: bool = True  # whether it has run a statement since then
    notifies: list[str] | None = None
    program_lookups: int = 0
    pooler: str | None = None  # None until it has been looked up
    blocked_since: float | None = None
    active: bool = False  # whether `record` holds anything that happened
    has_used_lock: bool = False  # whether it was ever seen to hold or await the commit lock
    _in_listener_list: bool = False
    _was_listening: bool = False
    _transaction_age: float = 0
    _queue_position: int | None = None  # while it is blocked
    _bytes_read: int | None = None  # while it is blocked

    def __post_init__(self) -> None:
        self.record = SessionRecord(who=session_id(self.row, self.mask), started=self.row.started)

    @property
    def role(self) -> Role:
        if self.listening:
            return "listener"
        return "notifier" if self.has_used_lock or self.notifies is not None else "other"

    def update(self, row: Row, now: float, *, is_first_sample: bool) -> None:
        """Note a new row. In the first sample, its statement may be older than the attach, and is not counted."""
        record, previous, self.row, self.active = self.record, self.row, row, True
        if row.application != previous.application:
            record.who = replace(session_id(row, self.mask), program="" if row.application else record.who.program)
            if self.listening:
                record.renames += 1
        is_new = not is_first_sample and (row is previous or row.statement_started != previous.statement_started)
        self._note_statement(is_new, now)
        if (row.state, row.event) == ("idle", BLOCKED):  # An idle session has only notifications to send.
            self.listening = True
        if (row.state, row.event) != ("idle", IDLE):
            event = "idle in transaction" if row.event == IDLE and str(row.state).startswith("idle") else row.event
            record.events[event] = record.events.get(event, 0) + 1

        if row.event != "CPU":  # Every signal wakes a blocked listener for a moment.
            # A listener takes a new snapshot for each pass over the queue.
            if self.blocked_since is not None and (row.event != BLOCKED or row.xmin != previous.xmin):
                record.advances += 1
            self.blocked_since = (self.blocked_since or now) if row.event == BLOCKED else None

        was_long = self._transaction_age >= _LONG_TRANSACTION_SECONDS
        if was_long and row.transaction_started != previous.transaction_started:
            record.transactions_ended += 1
        self._transaction_age = now - row.transaction_started if row.transaction_started else 0
        if self.listening:
            record.longest_transaction = max(record.longest_transaction, self._transaction_age)

    def update_position(self, entry: ListenerPosition | None) -> None:
        """Note the session's entry in the server's own list of listeners, or that it has none."""
        if self._in_listener_list and entry is None:
            self.record.stopped += 1
            self.active = True
        self.listening = self._in_listener_list = entry is not None
        if entry is None:
            self._queue_position = None
            return
        # An idle listener of another database is left behind on purpose, and misses nothing.
        held_up = self.row.state != "idle" or self.blocked_since is not None
        self.record.behind_bytes = entry.behind_bytes if held_up else 0
        self.record.late_seconds = max(self.record.late_seconds or 0, entry.late_seconds if held_up else 0)
        if self.blocked_since is not None and self._queue_position not in (None, entry.position):
            self.record.advances += 1
        self._queue_position = entry.position if self.blocked_since is not None else None

    def update_channels(self, channels: Channels | None, now: float) -> None:
        """Note what its backend's memory holds. A LISTEN takes effect when it commits, so that is read again."""
        self.channels_read_at = now
        self.may_have_new_channels = channels is None or self.row.state != "idle"
        if channels:
            self.channel_count, self.listens_to = channels.total, list(map(self.mask, channels.names))

    def update_listening(self, previous_sample: float, now: float) -> None:
        """Note when it began or ceased to listen, after all else of a sample. The first sample has 0 before it."""
        between = (previous_sample + now) / 2
        if self.listening and not self._was_listening and previous_sample:
            # A client that connects in order to listen does so at once.
            self.record.began.append(self.row.started if self.row.started > previous_sample else between)
        elif self._was_listening and not self.listening:
            self.record.ended.append(between)
            self.record.listens_to = self.listens_to or self.record.listens_to
            self.listens_to, self.channel_count, self.active = [], None, True
        self._was_listening = bool(self.listening)

    def update_bytes_read(self, host_pid: int) -> None:
        """Note progress: a listener far behind reads queue pages from files, unless it is stuck. Signals read less."""
        previous, self._bytes_read = self._bytes_read, None
        if self.blocked_since is not None and host_pid:
            with contextlib.suppress(psutil.Error, AttributeError):
                counters = psutil.Process(host_pid).io_counters()
                self._bytes_read = counters.read_chars - _SIGNAL_BYTES * counters.read_count
                if previous is not None and self._bytes_read - previous >= _PAGE_BYTES // 2:
                    self.record.advances += 1

    def as_stuck(self, now: float) -> StuckSession:
        """Return for how long the session has been unable to read the queue, and why."""
        row = self.row
        seconds = max(now - (row.transaction_started or now), now - (self.blocked_since or now))
        # An idle listener that a signal has just woken is still blocked. One that runs a statement is not.
        event = BLOCKED if self.blocked_since is not None and row.state == "idle" else row.event
        listening = self.listening or None
        return StuckSession(pid=row.pid, state=row.state or "", event=event, seconds=seconds, listening=listening)

    def drain(self) -> SessionRecord:
        """Return what was seen since the last call."""
        record, self.record = self.record, SessionRecord(who=self.record.who, started=self.record.started)
        record.listening, record.listens_to = self.listening, self.listens_to or record.listens_to
        record.channel_count, record.notifies = self.channel_count, self.notifies
        record.pooler, self.active = self.pooler or "", False
        return record

    def _note_statement(self, is_new: bool, now: float) -> None:
        verb, channel = self.row.verb_and_channel()
        named = [self.mask(channel)] if channel else []
        if is_new:
            self.may_have_new_channels = True
            self.record.statements += 1
            self.record.claims += int(self.row.skips_locked)
            if self.listening:
                self.record.statement_ages += max(0, now - (self.row.statement_started or now))
            self.record.listens += int(verb == "listen")
            self.record.unlistens += int(verb == "unlisten")
        if verb == "notify":
            self.notifies = _last_distinct((self.notifies or []) + named)
        elif self.channel_count is not None:
            return  # Its backend's memory tells more than its statements do.
        elif verb == "listen" and self.row.state == "idle":  # Until it commits, it has no effect.
            self.listening, self.listens_to = True, _last_distinct(self.listens_to + named)
        elif verb == "unlisten" and self.row.state == "idle":
            self.listens_to = [name for name in self.listens_to if name not in named] if named else []
            self.listening = bool(self.listens_to) or None


def session_id(row: Row, mask: NameMasker) -> SessionId:
    application, user, database = (mask(name or "") for name in (row.application, row.user, row.database))
    client = row.client if row.client == "local" else mask(row.client)
    return SessionId(pid=row.pid, application=application, user=user, database=database, client=client, port=row.port)


def _last_distinct(channels: list[str]) -> list[str]:
    return list(dict.fromkeys(channels))[-_MAX_CHANNELS:]
