"""Match the statements that samples saw with the catalogs. A statement's shape is stored only if it is a notifier's."""

import contextlib
import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import psycopg
from msgspec.structs import replace

from pgdrill.capture.recorder import ClosedWindow, Recorded, Recorder, Setup
from pgdrill.errors import PgdrillError
from pgdrill.instruments.sessions.readings import Sessions
from pgdrill.instruments.sessions.statements import SampledShape
from pgdrill.instruments.sessions.tracker import SessionTracker
from pgdrill.instruments.sources.catalog import Catalog, read_catalog, with_channels
from pgdrill.instruments.sources.readings import Name, Sender, Senders, SenderUse
from pgdrill.postgres.servers.guarded_sql import Session
from pgdrill.postgres.sql_code import Code, WrittenName
from pgdrill.postgres.sql_text import shorten
from pgdrill.runs.schema import SessionId

_SECOND_READ_SECONDS = 3  # after a trigger is found, to see which tables are written
_LATER_READ_SECONDS = 300
_MAX_READS, _MAX_USES = 2, 50  # in one window
_MAX_DATABASES, _MAX_UNEXPLAINED = 20, 100
_IDENTITY = "SELECT current_database(), extract(epoch FROM pg_postmaster_start_time())"


@dataclass
class _Database:
    name: str
    catalog: Catalog | None = None
    written: list[Sender] = field(default_factory=list)  # between the last two readings of the catalog
    read_after: float = 0
    unexplained: set[str] = field(default_factory=set)  # the shapes for which the catalog was read again

    def update(self, catalog: Catalog) -> None:
        earlier = self.catalog.writes if self.catalog else {}
        self.written = [sender for sender, count in catalog.writes.items() if count > earlier.get(sender, count)]
        if catalog.writes.keys() - earlier.keys():
            self.read_after = time.monotonic() + _SECOND_READ_SECONDS
        self.catalog = catalog

    def note_unexplained(self, shape: str) -> None:
        """A statement that begins to notify may have got a new trigger."""
        if shape not in self.unexplained and len(self.unexplained) < _MAX_UNEXPLAINED:
            self.unexplained.add(shape)
            self.read_after = 0


class SourceRecorder(Recorder):
    """`read` may be called after every window. It must come after that of the SessionRecorder."""

    tags = (Senders.tag(),)

    def __init__(
        self, setup: Setup, tracker: SessionTracker, session: Session, connect: Callable[[str], Session]
    ) -> None:
        """`connect` opens a session on the database that it is given."""
        super().__init__(setup)
        self._tracker, self._session, self._connect = tracker, session, connect
        self._databases: dict[str, _Database] = {}
        self.not_measured: dict[str, str] = {}

    def expire_catalogs(self) -> None:
        """Have the next window read the catalogs again, so that no advice rests on an old function."""
        for database in self._databases.values():
            database.read_after = 0

    def read(self, window: ClosedWindow) -> Recorded:
        readings = [reading for reading in window.readings if isinstance(reading, Sessions)]
        records = [record for reading in readings for record in reading.sessions]
        notifying = [record for record in records if record.notifies is not None or record.lock_waits]
        notifiers = {record.who.as_application() for record in notifying}
        listening = [record for record in records if record.listening]
        concerned = {record.who.database for record in [*notifying, *listening]}
        sampled = [statement for statement, _ in self._tracker.drain_shapes().most_common()]
        names = dict.fromkeys(statement.database for statement in sampled if statement.who.database in concerned)
        for name in list(names)[: _MAX_DATABASES - len(self._databases)]:
            self._databases.setdefault(name, _Database(name))
        databases = [self._databases[name] for name in names if name in self._databases]

        for statement in self._unexplained(sampled, notifiers):
            if statement.database in self._databases:
                self._databases[statement.database].note_unexplained(statement.shape.text)
        if window.load:  # Otherwise pgdrill is being stopped, or has lost the server.
            due = [database for database in databases if time.monotonic() >= database.read_after]
            for database in due[:_MAX_READS]:
                self._read_catalog(database)

        users: defaultdict[Sender, dict[SessionId, None]] = defaultdict(dict)
        for statement in sampled:
            for sender in self._senders_in(statement):
                users[sender][statement.who] = None
        for statement in self._unexplained(sampled, notifiers):
            users[_as_sender(statement)][statement.who] = None
        written = [sender for database in databases for sender in database.written]
        if senders := list(dict.fromkeys([*users, *written]))[:_MAX_USES]:
            yield Senders(
                uses=[SenderUse(sender=self._masked(sender), applications=list(users[sender])) for sender in senders]
            )

    def _unexplained(self, sampled: list[SampledShape], notifiers: set[SessionId]) -> list[SampledShape]:
        """Return the statements of each notifier for which no sender is known."""
        theirs = [statement for statement in sampled if statement.who in notifiers]
        explained = {statement.who for statement in theirs if any(self._senders_in(statement))}
        return [statement for statement in theirs if statement.who not in explained and _may_notify(statement)]

    def _read_catalog(self, database: _Database) -> None:
        gap = f"the triggers and functions of {self._tracker.mask(database.name)}"
        database.read_after = time.monotonic() + _LATER_READ_SECONDS
        try:
            with self._session_on(database.name) as session:
                database.update(read_catalog(session, self.target.major, database.name))
            self.not_measured.pop(gap, None)
        except (PgdrillError, psycopg.Error) as error:
            reason = "" if self._is_hashing else ": " + str(error).partition("\n")[0]  # It may hold names.
            self.not_measured[gap] = f"that database's catalogs could not be read{reason}"

    @contextlib.contextmanager
    def _session_on(self, database: str) -> Iterator[Session]:
        own_database, started = self._identity
        if database == own_database:
            yield self._session
            return
        with contextlib.closing(self._connect(database)) as session:
            if session.execute(_IDENTITY).fetchall() != [(database, started)]:  # as through a pooler
                raise PgdrillError("a connection to it leads to another server or database")
            yield session

    @functools.cached_property
    def _identity(self) -> tuple[object, ...]:
        return tuple(self._session.execute(_IDENTITY).fetchall()[0])

    @property
    def _is_hashing(self) -> bool:
        return self._tracker.mask("name") != "name"

    def _senders_in(self, statement: SampledShape) -> Iterator[Sender]:
        """Yield the statement if it notifies, and the senders that it calls or whose tables it writes to."""
        database = self._databases.get(statement.database)
        if statement.shape.channels:
            yield _as_sender(statement)
        if not (database and (catalog := database.catalog) and catalog.senders):
            return
        code = _code(statement.shape.text)
        tables, calls = list(code.written_tables()), code.called_functions()
        for function, body in catalog.writers:
            if any(_refers_to(name, function) for name in calls):
                tables += body.written_tables()
        for sender in catalog.senders:
            if sender.table:
                if any(_refers_to(name, sender.table) and event in ("", *sender.events) for name, event in tables):
                    yield sender
            elif sender.function and any(_refers_to(name, sender.function) for name in calls):
                yield sender

    def _masked(self, sender: Sender) -> Sender:
        if not self._is_hashing:
            return sender
        mask = self._tracker.mask
        table, function = (
            name and Name(mask(name.schema), mask(name.name)) for name in (sender.table, sender.function)
        )
        return replace(
            sender,
            name=mask(sender.name),
            database=mask(sender.database),
            table=table,
            function=function,
            channels=tuple(map(mask, sender.channels)),
            channel_prefixes=("",) if sender.channel_prefixes else (),
            key=mask(sender.key),
        )


@functools.lru_cache(maxsize=256)
def _code(shape: str) -> Code:
    return Code(shape)


def _may_notify(statement: SampledShape) -> bool:
    text = statement.shape.text
    return any(_code(text).written_tables()) or text.lower().startswith(("call", "do", "execute"))


def _as_sender(statement: SampledShape) -> Sender:
    sender = Sender(kind="statement", name=shorten(statement.shape.text), database=statement.database)
    if statement.shape.channels:
        return with_channels(sender, statement.shape.channels)
    return replace(sender, channel_prefixes=("",), is_guess=True)


def _refers_to(written: WrittenName, name: Name) -> bool:
    return written in ((name.schema, name.name), ("", name.name))
