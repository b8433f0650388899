"""The one query of a live server's sessions.

Of most statements, only a keyword and a channel leave the server. A few come whole, and lose their literals here.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pgdrill.postgres.servers.guarded_sql import Session
from pgdrill.postgres.servers.target import MONITOR_NAME
from pgdrill.postgres.sql_code import Channel, Code
from pgdrill.postgres.sql_text import MAX_NAME_BYTES, fold_case, shape
from pgdrill.postgres.versions import QUERY_ID_FROM

IDLE = "Client/ClientRead"
_SAMPLED_XIDS = 64
_SAMPLED_STATEMENTS, _MAX_STATEMENT_BYTES = 6, 2000

# A byte that is not ASCII stands as a backslash and three digits here, and a backslash as two.
_NAME = r"""(?:\s*"((?:[^"]|"")+)"|\s+([[:alpha:]_\\][[:alnum:]_$\\]*))"""
_PATTERNS = {
    # Before any string, so that no literal is taken for a statement.
    "statement": rf"^(?:[^'$]*;)?(?:\s|--[^\n]*\n|/\*[^*]*\*/)*(listen|unlisten|notify)\M{_NAME}?",
    "call": r"^(?:[^'$]|\$\d)*\mpg_notify\s*\(\s*(?:'((?:[^']|'')+)'\s*(?:::\w+\s*)?,)?",
    "command": r"^(?:[\s(]|--[^\n]*\n|/\*[^*]*\*/)*(select|with|insert|update|delete|merge|copy|call|do|execute|fetch"
    r"|commit|notify|listen|create|alter|refresh|reindex|cluster|vacuum|analyze|autovacuum|checkpoint)\M",
}


def _escaped(expression: str) -> str:
    """Return SQL for a text's bytes in ASCII. Its own database's encoding may be invalid in this session's."""
    return f"encode(replace({expression}, chr(92), repeat(chr(92), 2))::bytea, 'escape')"


# Sessions that have stayed idle come as one row of pids, which makes a sample of hundreds of them cheap.
# An idle listener's xact_start is left over from its last statement.
_QUERY = f"""
WITH sessions AS MATERIALIZED (
    SELECT *, coalesce(wait_event_type || '/' || wait_event, 'CPU') AS event,
           extract(epoch FROM state_change)::float8 > %(since)s AS changed
    FROM pg_stat_get_activity(NULL){{missing_columns}}
    WHERE backend_type IS NOT NULL AND pid <> pg_backend_pid() AND application_name IS DISTINCT FROM '{MONITOR_NAME}'
), judged AS MATERIALIZED (
    SELECT *, coalesce(state = 'idle' AND event = '{IDLE}' AND NOT changed, false) AS quiet,
           CASE WHEN changed THEN {_escaped("query")} END AS text
    FROM sessions
), xids AS (
    SELECT next_xid, next_xid - coalesce(%(last_xid)s::int8, next_xid) AS new
    FROM (SELECT pg_snapshot_xmax(pg_current_snapshot())::text::int8) AS snapshot (next_xid)
), outcomes AS MATERIALIZED (
    SELECT pg_xact_status((next_xid - 1 - floor((number + random()) * new / sampled)::int8)::text::xid8)
    FROM xids, least(new, {_SAMPLED_XIDS}) AS sampled, generate_series(0, sampled - 1) AS number
)
SELECT extract(epoch FROM statement_timestamp())::float8, (SELECT next_xid FROM xids),
    (SELECT avg((status = 'aborted')::int)::float8 FROM outcomes AS found (status) WHERE status <> 'in progress'),
    (SELECT coalesce(json_agg(pid), '[]') FROM judged WHERE quiet),
    (SELECT coalesce(json_agg(json_build_array(
        pid, event, backend_type = 'client backend', state,
        extract(epoch FROM backend_start)::float8, extract(epoch FROM query_start)::float8,
        CASE WHEN state <> 'idle' THEN extract(epoch FROM coalesce(xact_start, state_change))::float8 END,
        backend_xmin::text, application_name, (SELECT {_escaped("rolname")} FROM pg_roles WHERE oid = usesysid),
        (SELECT {_escaped("datname")} FROM pg_database WHERE oid = datid), coalesce(host(client_addr), 'local'),
        regexp_match(left(text, 512), %(statement)s, 'i'),
        CASE WHEN text ILIKE '%%pg\\_notify%%' THEN regexp_match(text, %(call)s, 'i') END,
        CASE WHEN state = 'active' THEN (regexp_match(left({_escaped("query")}, 256), %(command)s, 'i'))[1] END,
        query_id::text, nullif(client_port, -1), coalesce(text ILIKE '%%skip locked%%', false)
    )), '[]') FROM judged WHERE NOT quiet),
    (SELECT coalesce(json_agg(json_build_array(pid, left({_escaped("query")}, {_MAX_STATEMENT_BYTES}))), '[]') FROM (
        SELECT pid, query FROM judged
        WHERE backend_type = 'client backend' AND (state = 'active' OR (changed AND %(since)s > 0))
        ORDER BY random() * CASE WHEN event = 'Lock/object' OR pid = ANY (%(notifiers)s::int[]) THEN 0.1 ELSE 1 END
        LIMIT {_SAMPLED_STATEMENTS}
    ) AS some_sessions)
"""


class Row(NamedTuple):
    pid: int
    event: str
    is_client: bool
    state: str | None
    started: float
    statement_started: float | None
    transaction_started: float | None
    xmin: str | None
    application: str | None
    user: str | None
    database: str | None
    client: str
    statement: list[str | None] | None  # the verb, a quoted channel, and an unquoted channel
    call: list[str | None] | None  # of pg_notify(): its channel, where that is a literal
    command: str | None = None  # the first keyword of an active statement
    query_id: str | None = None  # None unless compute_query_id is on
    port: int | None = None
    skips_locked: bool = False  # whether its statement has SKIP LOCKED, with which workers claim jobs

    def verb_and_channel(self) -> tuple[str, str]:
        """Return "listen", "unlisten", "notify" or "", and the channel if that can be read."""
        if self.statement:
            verb, quoted, plain = (part or "" for part in self.statement)
            return verb.lower(), (quoted.replace('""', '"') or fold_case(plain))[:MAX_NAME_BYTES]
        return ("notify", (self.call[0] or "").replace("''", "'")[:MAX_NAME_BYTES]) if self.call else ("", "")


class Shape(NamedTuple):
    text: str  # a statement without its literals
    channels: tuple[Channel, ...]  # that the statement itself notifies

    @classmethod
    def of(cls, statement: str) -> "Shape":
        return cls(shape(statement), tuple(Code(statement).channels()) if "notify" in statement.lower() else ())


class Activity(NamedTuple):
    now: float  # by the server's clock, as are the rows' times
    next_xid: int
    aborted_share: float | None  # of the transactions that have ended since the last sample, if any has
    quiet: list[int]  # the pids of the sessions that have stayed idle
    rows: list[Row]
    shapes: dict[int, Shape]  # of a few statements, by pid; those of notifiers are preferred


def read_activity(
    session: Session, major: int, since: float, last_xid: int | None = None, notifiers: Sequence[int] = ()
) -> Activity:
    """Query the sessions. `since` and `last_xid` are the time and the `next_xid` of the last sample."""
    parameters = {"since": since, "last_xid": last_xid, "notifiers": list(notifiers), **_PATTERNS}
    missing_columns = "" if major >= QUERY_ID_FROM else ", (VALUES (NULL::int8)) AS missing (query_id)"
    query = _QUERY.format(missing_columns=missing_columns)
    [(now, next_xid, aborted_share, quiet, rows, texts)] = session.execute(query, parameters).fetchall()
    shapes = {pid: Shape.of(_unescaped(text) or "") for pid, text in texts}
    return Activity(now, next_xid, aborted_share, quiet, [_unescaped_row(Row(*row)) for row in rows], shapes)


def _unescaped_row(row: Row) -> Row:
    statement = [_unescaped(part) for part in row.statement] if row.statement else None
    call = [_unescaped(part) for part in row.call] if row.call else None
    return row._replace(user=_unescaped(row.user), database=_unescaped(row.database), statement=statement, call=call)


def _unescaped(text: str | None) -> str | None:
    """Undo `_escaped`. Names are read as UTF-8, and any other byte is spelled out, as in the probes' channels."""
    if not text:
        return text
    data = re.sub(rb"\\([0-3][0-7]{2})|\\\\", lambda match: bytes([int(match[1] or b"134", 8)]), text.encode())
    return data.decode(errors="backslashreplace")
