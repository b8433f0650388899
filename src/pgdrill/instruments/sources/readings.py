"""What a run folder stores of the sources of notifications. It holds names, and no function's body."""

from msgspec import Struct

from pgdrill.instruments.result import SourceKind
from pgdrill.runs.schema import Reading, SessionId


class Name(Struct, frozen=True, array_like=True):
    """The name of a table or a function."""

    schema: str
    name: str

    def __str__(self) -> str:
        return self.name if self.schema == "public" else f"{self.schema}.{self.name}"


class Sender(Struct, kw_only=True, frozen=True, omit_defaults=True):
    kind: SourceKind
    name: str  # of a statement, its shape; empty for a function
    database: str
    table: Name | None = None  # of a trigger or a rule
    function: Name | None = None
    function_oid: int | None = None
    channels: tuple[str, ...] = ()
    channel_prefixes: tuple[str, ...] = ()  # of the channels that it computes; an empty one stands for any channel
    is_guess: bool = False  # whether it is only a statement of a notifier, in which no NOTIFY could be found
    only_notifies: bool = False  # whether it surely does nothing else, so that turning it off changes no data
    events: tuple[str, ...] = ()  # such as INSERT
    per_row: bool = False
    always_enabled: bool = False  # whether it fires for logical replication too
    is_partitioned: bool = False  # whether its table is
    key: str = ""  # its table's primary key, if that is one column

    def may_notify(self, channel: str) -> bool:
        return channel in self.channels or channel.startswith(self.channel_prefixes)


class SenderUse(Struct, kw_only=True, omit_defaults=True):
    sender: Sender
    applications: list[SessionId] = []  # whose sampled statements are it, call it, or write to its table


class Senders(Reading, kw_only=True, tag="sources"):
    """The senders that a window's statements led to, and those whose tables the server's statistics show written."""

    uses: list[SenderUse]
