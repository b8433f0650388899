"""Find the triggers, rules and functions of one database that notify. No query here locks a user's table for long."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from pgdrill.instruments.sources.readings import Name, Sender
from pgdrill.postgres.servers.guarded_sql import Session
from pgdrill.postgres.sql_code import MENTIONS_NOTIFY, Channel, Code
from pgdrill.postgres.versions import SQL_BODIES_FROM

_MAX_OBJECTS = 2000  # of each kind
_MAX_SEARCHED_NAMES = 100  # in the bodies of functions
_MAX_CALL_DEPTH = 2  # between a trigger's function and the one that notifies
_FIRST_USER_OID = 16384
_ROW, _BEFORE, _INSTEAD = 1, 2, 64  # among the bits of tgtype, like the events
_EVENTS = {"INSERT": 4, "UPDATE": 16, "DELETE": 8, "TRUNCATE": 32}
_RULE_EVENTS = {"2": "UPDATE", "3": "INSERT", "4": "DELETE"}
_HARMLESS_FUNCTIONS = {"pg_notify", "clock_timestamp", "timeofday", "random", "gen_random_uuid"}  # though volatile
_TCN = "triggered_change_notification"  # of the extension tcn, in C. Its channel is its argument, or `tcn`.

_FUNCTIONS = f"""
SELECT pg_proc.oid, nspname, proname, lanname, body
FROM pg_proc JOIN pg_namespace ON pronamespace = pg_namespace.oid JOIN pg_language ON prolang = pg_language.oid,
    LATERAL (SELECT {{body}} AS body) AS source
WHERE pg_proc.oid >= {_FIRST_USER_OID} AND body ~* %s LIMIT {_MAX_OBJECTS}
"""
_PARSED_BODY = "coalesce(nullif(prosrc, ''), pg_get_function_sqlbody(pg_proc.oid))"
_VOLATILE = "SELECT DISTINCT proname FROM pg_proc WHERE provolatile = 'v' AND proname = ANY (%s)"
# A partition's copy of a trigger is left out, and its writes count for the table above it.
_TABLE = """
nspname, relname, relkind = 'p',
(SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
    WHERE indrelid = pg_class.oid AND indisprimary AND indnkeyatts = 1),
(WITH RECURSIVE parts (oid) AS (
    SELECT pg_class.oid UNION SELECT inhrelid FROM pg_inherits, parts WHERE inhparent = parts.oid AND relkind = 'p'
) SELECT json_build_object(
    'INSERT', sum(pg_stat_get_tuples_inserted(oid)),
    'UPDATE', sum(pg_stat_get_tuples_updated(oid)),
    'DELETE', sum(pg_stat_get_tuples_deleted(oid))
) FROM parts)
"""
_TRIGGERS = f"""
SELECT tgname, tgfoid, tgtype, tgenabled, tgargs, {_TABLE}
FROM pg_trigger JOIN pg_class ON tgrelid = pg_class.oid JOIN pg_namespace ON relnamespace = pg_namespace.oid
WHERE tgfoid = ANY (%s::oid[]) AND tgenabled IN ('O', 'A') AND tgparentid = 0 LIMIT {_MAX_OBJECTS}
"""
_RULES = rf"""
SELECT rulename, ev_type, ev_enabled, (regexp_match(ev_action::text, ':conditionname (\w+) '))[1], {_TABLE}
FROM pg_rewrite JOIN pg_class ON ev_class = pg_class.oid JOIN pg_namespace ON relnamespace = pg_namespace.oid
WHERE ev_type <> '1' AND ev_enabled IN ('O', 'A') AND ev_action::text ~ ':conditionname |:funcid 3036 '
LIMIT {_MAX_OBJECTS}
"""  # 3036 is pg_notify().


@dataclass(frozen=True)
class Catalog:
    senders: list[Sender]
    writes: dict[Sender, int]  # for each trigger and rule, the rows that its events have touched so far
    writers: list[tuple[Name, Code]]  # the functions that mention those triggers' and rules' tables


class _Function(NamedTuple):
    name: Name
    language: str
    body: str
    code: Code


def read_catalog(session: Session, major: int, database: str) -> Catalog:
    functions = _notifying_functions(session, major)
    called = {name for function in functions.values() for _, name in function.code.called_functions()}
    volatile = {name for (name,) in session.execute(_VOLATILE, [sorted(called)]).fetchall()} - _HARMLESS_FUNCTIONS
    writes = {}
    for name, oid, bits, enabled, arguments, *table in session.execute(_TRIGGERS, [list(functions)]).fetchall():
        function, events = functions[oid], tuple(event for event, bit in _EVENTS.items() if bits & bit)
        trigger = Sender(kind="trigger", name=name, database=database, function=function.name, function_oid=oid)
        trigger, count = _on_table(trigger, events, enabled, *table)
        channels = list(_channels(function, functions, _trigger_variables(trigger, arguments)))
        only_notifies = _only_notifies(function, volatile) and _keeps_rows(function, bits)
        trigger = replace(trigger, per_row=bool(bits & _ROW), only_notifies=only_notifies)
        writes[with_channels(trigger, channels)] = count
    for name, event, enabled, channel, *table in session.execute(_RULES).fetchall():
        rule = Sender(kind="rule", name=name, database=database)
        rule, count = _on_table(rule, (_RULE_EVENTS[event],), enabled, *table)
        writes[with_channels(rule, [Channel(channel or "", is_whole=bool(channel))])] = count
    callable_functions = []
    for oid, function in functions.items():
        sender = Sender(kind="function", name="", database=database, function=function.name, function_oid=oid)
        callable_functions.append(with_channels(sender, list(_channels(function, functions, {}))))
    tables = {sender.table.name for sender in writes if sender.table}
    writers = _functions(session, major, _any_of(tables)).values() if tables else ()
    return Catalog([*writes, *callable_functions], writes, [(function.name, function.code) for function in writers])


def _notifying_functions(session: Session, major: int) -> dict[int, _Function]:
    """Return the functions that notify, and those that call them."""
    functions: dict[int, _Function] = {}
    pattern = f"notify|{_TCN}"
    for _ in range(1 + _MAX_CALL_DEPTH):
        found = _functions(session, major, pattern)
        new = {oid: found[oid] for oid in found.keys() - functions.keys() if any(_channels(found[oid], functions, {}))}
        if not new:
            break
        functions |= new
        pattern = _any_of(function.name.name for function in new.values())
    return functions


def _functions(session: Session, major: int, pattern: str) -> dict[int, _Function]:
    """Return the functions whose body matches a regular expression, by their oids."""
    body = _PARSED_BODY if major >= SQL_BODIES_FROM else "prosrc"
    rows = session.execute(_FUNCTIONS.format(body=body), [pattern]).fetchall()
    return {
        oid: _Function(Name(schema, name), language, text, Code(text)) for oid, schema, name, language, text in rows
    }


def _any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(set(names))[:_MAX_SEARCHED_NAMES]))


def _channels(function: _Function, others: Mapping[int, _Function], variables: Mapping[str, str]) -> Iterator[Channel]:
    if function.body == _TCN:
        yield Channel(variables.get("tg_argv[0]", "tcn"), is_whole=True)
    elif function.language not in ("sql", "plpgsql"):
        if MENTIONS_NOTIFY.search(function.body):
            yield Channel("", is_whole=False)
    else:
        yield from function.code.channels(variables)
        called = {name for _, name in function.code.called_functions()}
        rest = {oid: other for oid, other in others.items() if other.name.name not in called}
        for other in (others[oid] for oid in others.keys() - rest.keys()):
            yield from _channels(other, rest, {})


def _trigger_variables(trigger: Sender, arguments: bytes) -> dict[str, str]:
    assert trigger.table
    values = arguments.decode(errors="backslashreplace").split("\0")[:-1]
    variables = {f"tg_argv[{number}]": value for number, value in enumerate(values)} | {"tg_name": trigger.name}
    if not trigger.is_partitioned:  # A row trigger would get the name of each partition.
        variables |= {"tg_table_name": trigger.table.name, "tg_relname": trigger.table.name}
        variables["tg_table_schema"] = trigger.table.schema
    return variables


def _only_notifies(function: _Function, volatile: set[str]) -> bool:
    if function.language != "plpgsql":
        return function.body == _TCN
    return not function.code.has_other_work and volatile.isdisjoint(
        name for _, name in function.code.called_functions()
    )


def _keeps_rows(function: _Function, bits: int) -> bool:
    """Tell whether a trigger leaves the rows as they would be without it."""
    if bits & _BEFORE and bits & _ROW:
        return function.code.keeps_the_row and not bits & _EVENTS["DELETE"]
    return not bits & _INSTEAD


def _on_table(
    sender: Sender,
    events: tuple[str, ...],
    enabled: str,
    schema: str,
    table: str,
    is_partitioned: bool,
    key: str | None,
    writes: Mapping[str, int],
) -> tuple[Sender, int]:
    """Add what is known of its table to a trigger or a rule. Also return how many rows its events have touched."""
    sender = replace(sender, table=Name(schema, table), is_partitioned=is_partitioned, key=key or "")
    return replace(sender, events=events, always_enabled=enabled == "A"), sum(writes.get(event, 0) for event in events)


def with_channels(sender: Sender, channels: Sequence[Channel]) -> Sender:
    whole = tuple(dict.fromkeys(channel.text for channel in channels if channel.is_whole))
    prefixes = tuple(dict.fromkeys(channel.text for channel in channels if not channel.is_whole))
    return replace(sender, channels=whole, channel_prefixes=prefixes)
