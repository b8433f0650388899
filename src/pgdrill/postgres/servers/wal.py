"""How much WAL a server has written."""

import contextlib

import psycopg

from pgdrill.postgres.servers.target import Target


def wal_position(target: Target) -> int | None:
    """In bytes. None if the server does not answer, which those who use it will find too."""
    with contextlib.suppress(psycopg.Error), target.connect() as connection:
        return int(next(connection.execute("SELECT pg_current_wal_insert_lsn() - '0/0'"))[0])
    return None
