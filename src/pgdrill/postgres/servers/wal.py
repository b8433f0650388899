"""How much WAL a server has written."""

import contextlib

import psycopg

from pgdrill.postgres.servers.target import Target


def wal_position(target: Target) -> int | None:
    """Return the WAL insert position in bytes, or None if the server does not answer. Its clients report that."""
    with contextlib.suppress(psycopg.Error), target.connect() as connection:
        return int(next(connection.execute("SELECT pg_current_wal_insert_lsn() - '0/0'"))[0])
    return None
