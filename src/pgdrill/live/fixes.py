"""The SQL that findings offer. pgdrill never runs it.

Each item is a script of its own, and begins with a comment. A trigger is turned off only if it does nothing but notify.
"""

from collections.abc import Callable, Iterable, Sequence

from pgdrill.instruments.sources.readings import Name, Sender
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.evidence import LiveEvidence
from pgdrill.postgres.sql_text import MAX_NAME_BYTES, dollar_quote, quote_name, quote_string
from pgdrill.system.text import printable

_MAX_SENDERS, _MAX_CHANNELS, _MAX_SESSIONS = 3, 2, 10
# Altering a trigger waits for the table's writers, and new writers queue behind it meanwhile.
_BEGIN = ("BEGIN;", "SET LOCAL lock_timeout = '2s';")
_UNDO = "To undo that:"

Fix = Callable[[Sender], list[str]]


def for_senders(fix: Fix, senders: Sequence[Sender], live: LiveEvidence) -> list[str]:
    """Return the scripts of a fix. For a function that must be edited by hand, return one that prints it."""
    if live.is_redacted:
        return []
    scripts = []
    for sender in senders[:_MAX_SENDERS]:
        scripts += (fix(sender) if sender.only_notifies else []) or _print_function(sender)
    return list(dict.fromkeys(scripts))


def turn_off(senders: Sequence[Sender], live: LiveEvidence) -> list[str]:
    """Disable the triggers, unless one may also notify a channel on which somebody listens."""

    def fix(sender: Sender) -> list[str]:
        if any(_may_reach(sender, listener) for listener in live.listeners):
            return []
        return [
            _transaction(f"Turn the trigger off, {_where(sender)}.", _disable(sender)),
            _transaction(_UNDO, _enable(sender)),
        ]

    return for_senders(fix, senders, live)


def notify_once_a_statement(sender: Sender) -> list[str]:
    comment = "Notify once a statement, with no payload"
    body = "PERFORM pg_notify(TG_ARGV[0], '');"
    return _replacement(sender, "once", comment, body, per_row=False) if sender.per_row else []


def notify_the_key(sender: Sender) -> list[str]:
    """Send only the row's primary key, which cannot be too long."""
    if not _has_key(sender):
        return []
    body = f"PERFORM pg_notify(TG_ARGV[0], {_key(sender)});"
    return _replacement(sender, "key", "Send each row's key alone", body, per_row=True)


def batch_through_outbox(sender: Sender) -> list[str]:
    """Let the writers fill a table, from which one session sends many notifications in each of its commits."""
    if not sender.table:
        return []
    outbox = _quoted(_derived_name(sender, "outbox"))
    has_key = _has_key(sender)
    value = _key(sender) if has_key else "''"
    payload = "each row's key as the payload" if has_key else "no payload"
    scripts = _replacement(
        sender,
        "batch",
        f"Write to an outbox, with {payload}",
        f"INSERT INTO {outbox} (channel, payload) VALUES (TG_ARGV[0], {value});",
        per_row=sender.per_row,
        create=[f"CREATE TABLE {outbox} (id bigserial PRIMARY KEY, channel text, payload text);"],
        drop=[f"SELECT count(pg_notify(channel, payload)) FROM {outbox};", f"DROP TABLE {outbox};"],
    )
    if scripts:
        relay = _script(
            "Then have one session run this every 50 ms. Without it, nothing is delivered.",
            f"WITH sent AS (DELETE FROM {outbox} RETURNING *)",
            "SELECT count(pg_notify(channel, payload)) FROM (SELECT * FROM sent ORDER BY id) AS batch;",
        )
        scripts.insert(1, relay)
    return scripts


def one_listener(channels: Sequence[str], live: LiveEvidence) -> list[str]:
    if live.is_redacted or not channels:
        return []
    listens = (f"LISTEN {quote_name(channel)};" for channel in channels[:_MAX_CHANNELS])
    more = ", and so on" if len(channels) > _MAX_CHANNELS else ""
    return [
        _script(f"In each process, one connection listens for all{more}:", *listens),
        _script("The others stop listening. To undo that, they LISTEN as before.", "UNLISTEN *;"),
    ]


def listen_exactly(channel: str, live: LiveEvidence) -> list[str]:
    if live.is_redacted:
        return []
    return [
        _script("Have the listener run this on its own connection, with the quotes:", f"LISTEN {quote_name(channel)};"),
        _script(_UNDO, f"UNLISTEN {quote_name(channel)};"),
    ]


def never_time_out() -> list[str]:
    return [
        _script("Have the listener run this on its own connection, before LISTEN:", "SET idle_session_timeout = 0;"),
        _script(_UNDO, "RESET idle_session_timeout;"),
    ]


def terminate(sessions: Iterable[SessionHistory]) -> list[str]:
    """A session is named with its start too, because by the time that this is run, its pid may be another's."""
    rows = [f"({session.who.pid}, {int(session.started)})" for session in sessions if session.started][:_MAX_SESSIONS]
    script = _script(
        "The last resort. It rolls back the session's transaction, and cannot be undone.",
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity",
        f"WHERE (pid, floor(extract(epoch FROM backend_start))) IN ({', '.join(rows)});",
    )
    return [script] if rows else []


def _replacement(
    sender: Sender,
    suffix: str,
    comment: str,
    statement: str,
    *,
    per_row: bool,
    create: Sequence[str] = (),
    drop: Sequence[str] = (),
) -> list[str]:
    """Return the scripts that put another trigger in a trigger's place, and that put it back."""
    if not sender.table or sender.channel_prefixes or len(sender.channels) != 1:
        return []
    name = _derived_name(sender, suffix)
    function, trigger, table = _quoted(name), quote_name(name.name), _quoted(sender.table)
    # The writers may have no rights on a new table.
    rights = " SECURITY DEFINER SET search_path = pg_catalog, pg_temp" if create else ""
    apply = _transaction(
        f"{comment}, {_where(sender)}.\n-- Listeners must expect that. Any condition of the old trigger is left out.",
        *create,
        f"CREATE FUNCTION {function}() RETURNS trigger",
        f"    LANGUAGE plpgsql{rights}",
        "    AS " + dollar_quote(f" BEGIN\n        {statement}\n        RETURN NULL;\n    END ") + ";",
        f"CREATE TRIGGER {trigger} AFTER {' OR '.join(sender.events)} ON {table}",
        f"    FOR EACH {'ROW' if per_row else 'STATEMENT'}",
        f"    EXECUTE FUNCTION {function}({quote_string(sender.channels[0])});",
        *([f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {trigger};"] if sender.always_enabled else []),
        _disable(sender),
    )
    undo = (f"DROP TRIGGER {trigger} ON {table};", f"DROP FUNCTION {function}();", *drop, _enable(sender))
    return [apply, _transaction(_UNDO, *undo)]


def _print_function(sender: Sender) -> list[str]:
    if not sender.function:
        return []
    comment = f"This prints {printable(str(sender.function))}, {_where(sender)}. Edit its NOTIFY by hand."
    return [
        _script(
            f"{comment}\n-- To undo your change, run what it printed.",
            f"SELECT pg_get_functiondef({sender.function_oid});",
        )
    ]


def _may_reach(sender: Sender, listener: SessionHistory) -> bool:
    if listener.who.database != sender.database:
        return False
    return not listener.are_channels_known or any(map(sender.may_notify, listener.listens_to))


def _has_key(sender: Sender) -> bool:
    """PL/pgSQL cannot read a field's name that is written with escapes."""
    return sender.per_row and bool(sender.key) and printable(sender.key) == sender.key


def _key(sender: Sender) -> str:
    key = quote_name(sender.key)
    return f"coalesce(NEW.{key}, OLD.{key})::text" if "DELETE" in sender.events else f"NEW.{key}::text"


def _disable(sender: Sender) -> str:
    assert sender.table
    return f"ALTER TABLE {_quoted(sender.table)} DISABLE TRIGGER {quote_name(sender.name)};"


def _enable(sender: Sender) -> str:
    assert sender.table
    mode = "ENABLE ALWAYS" if sender.always_enabled else "ENABLE"
    return f"ALTER TABLE {_quoted(sender.table)} {mode} TRIGGER {quote_name(sender.name)};"


def _derived_name(sender: Sender, suffix: str) -> Name:
    """Return a name for a new object. Triggers of different tables often have one name, so it has the table's too."""
    assert sender.table
    stem = sender.name if sender.table.name in sender.name else f"{sender.table.name}_{sender.name}"
    stem = stem.encode()[: MAX_NAME_BYTES - len(f"_{suffix}_id_seq")].decode(errors="ignore")
    return Name(sender.table.schema, f"{stem}_{suffix}")


def _quoted(name: Name) -> str:
    return quote_name(name.schema, name.name)


def _where(sender: Sender) -> str:
    return f"in database {printable(sender.database)}"


def _transaction(comment: str, *lines: str) -> str:
    return _script(comment, *_BEGIN, *lines, "COMMIT;")


def _script(comment: str, *lines: str) -> str:
    return "\n".join([f"-- {comment}", *lines])
